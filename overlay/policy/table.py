"""Takes checked values from a policy's TOML tables, and refuses stateful keys with the reason."""

import posixpath
from typing import Any

from overlay.core.wording import quote, suggest
from overlay.files.tomltext import BadKey
from overlay.policy.templates import mark, stray_braces

PATH_BYTES_MAX = 4095

_ADDS_AGAIN = "each run would add the text again; assert a `record` and its `line`, or a `key`"
_EDITS_BLINDLY = "the result would depend on what was there; select a `record` or a `key` instead"
_STATEFUL = {
    **dict.fromkeys(["append", "prepend", "insert", "insert_after", "insert_before"], _ADDS_AGAIN),
    **dict.fromkeys(["replace", "regex", "regexp", "sed", "increment", "toggle"], _EDITS_BLINDLY),
    **dict.fromkeys(["run", "shell", "exec"], "it would act every time; give `probe` and `repair`"),
}
_BORROWED = {
    **dict.fromkeys(["path", "dest"], "name it with `file`, `directory` or `link`"),
    **dict.fromkeys(["source", "src"], "give a file's text as `content`, or a link's `target`"),
    **dict.fromkeys(["package", "service"], "write a `command`, with `probe` and `repair`"),
    "state": "what is named is present, unless it has absent = true",
}
"""Keys that users bring from other tools."""


class Table:
    """A TOML table, whose values are checked as they are taken."""

    def __init__(self, data: dict[str, Any], base: str | None, is_signed: bool = False) -> None:
        self.data = data
        self.is_signed = is_signed
        self._base = base

    def only(self, *known: str) -> None:
        for key in self.data:
            if key in _STATEFUL:
                raise BadKey(key, f"this form is stateful: {_STATEFUL[key]}")
            if key not in known:
                fix = _BORROWED.get(key) or suggest(key, dict.fromkeys(known))
                raise BadKey(key, f"no such key here; {fix}")

    def one_of(self, subject: str, *keys: str) -> str:
        given = [key for key in keys if self.data.get(key, False) is not False]
        if len(given) != 1:
            choices = ", ".join(f"`{key}`" for key in keys)
            raise BadKey(given[-1] if given else subject, f"give exactly one of {choices}")
        return given[0]

    def flag(self, key: str) -> bool:
        value = self.data.get(key, False)
        if not isinstance(value, bool):
            raise BadKey(key, f"expected true or false, without quotes, got {quote(value)}")
        return value

    def text(self, key: str, lines: bool = False) -> str | None:
        return as_text(key, self.data[key], lines) if key in self.data else None

    def required(self, key: str) -> str:
        text = self.text(key)
        if not text or not text.strip():
            raise BadKey(key, "this key is required here, and cannot be empty")
        return text

    def texts(self, key: str) -> list[str]:
        """An array, or one text by itself."""
        value = self.data.get(key, [])
        return [as_text(key, item) for item in (value if isinstance(value, list) else [value])]

    def entries(self, key: str, example: str) -> dict[str, Any]:
        value = self.data[key]
        if not isinstance(value, dict):
            raise BadKey(key, f"expected a table, as in {key} = {{ {example} }}")
        return value

    def marked(self, key: str, text: str) -> str:
        if not self.flag("template"):
            return text
        if "\0" in text:
            raise BadKey(key, "a template cannot hold a NUL; remove it")
        if stray := stray_braces(text):
            fix = 'write {{ name }}, or {{ "{{" }} for two braces'
            raise BadKey(key, f"{quote(stray)} is not an attribute's name; {fix}")
        return mark(text)

    def absolute(self, key: str, path: str) -> str:
        if not path or path.startswith("~") or not (path.startswith("/") or self._base):
            raise BadKey(key, f"{quote(path)} is not an absolute path; start it with /")
        if self.flag("template") and mark(path) != path:
            raise BadKey(key, "a path cannot use attributes; use assertions with `where` instead")
        if len(path.encode()) > PATH_BYTES_MAX:
            raise BadKey(key, f"a path may have {PATH_BYTES_MAX:,} bytes")
        whole = path if path.startswith("/") else f"{self._base}/{path}"
        return "/" + posixpath.normpath(whole).lstrip("/")


def as_text(key: str, value: object, lines: bool = False) -> str:
    if type(value) is int and abs(value) < 2**64 and not lines:
        return str(value)
    if not isinstance(value, str):
        raise BadKey(key, f"expected text in quotes, got {quote(value)}")
    if not lines and ("\n" in value or "\r" in value or "\0" in value):
        raise BadKey(key, f"{quote(value)} must be one line; remove the line break or the NUL")
    return value
