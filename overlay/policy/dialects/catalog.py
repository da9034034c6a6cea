"""Chooses a file's dialect, by the `format` that a policy gives and by the well-known paths."""

from functools import cache, lru_cache

from overlay.policy.dialects import assignments, directives
from overlay.policy.dialects.dialect import Dialect

KEY_FORMATS = {each.name: each for each in (*assignments.DIALECTS, *directives.DIALECTS)}
RECORD_FORMATS = {each.name: each for each in directives.RECORD_DIALECTS} | KEY_FORMATS


def for_keys(path: str, format: str | None, separator: str | None) -> Dialect:
    """A format that is vague, or that the path's own dialect refines, gives way to that."""
    named, known = KEY_FORMATS[format or "ini"], _by_path(path)
    if not known or known.name not in KEY_FORMATS:
        return named
    if format == "ini" and not known.takes(separator or "="):
        return named  # another program's file by that name, such as fail2ban/nginx.conf
    return known if named.is_generic or known.refines == named.name else named


def for_records(path: str, format: str | None) -> Dialect | None:
    return RECORD_FORMATS[format] if format else _by_path(path)


@lru_cache(maxsize=256)
def _by_path(path: str) -> Dialect | None:
    """Of several, the one whose glob covers the most of the path's end."""
    names = path.split("/")
    # A drop-in is named after its subject, and not its reader: tmpfiles.d/nginx.conf.
    is_drop_in = names[-2].endswith(".d")
    found = [
        (len(glob), dialect)
        for clue, glob, dialect in _globs()
        if clue in path
        and len(glob) < len(names)
        and all(map(_fits, reversed(glob), reversed(names)))
        if not is_drop_in or len(glob) > 1 or "*" in glob[0]
    ]
    return max(found, key=lambda pair: pair[0])[1] if found else None


@cache
def _globs() -> list[tuple[str, list[str], Dialect]]:
    """Each with its longest literal part, which rules most paths out at once."""
    return [
        (max(glob.split("*"), key=len), glob.split("/"), dialect)
        for dialect in RECORD_FORMATS.values()
        for glob in dialect.paths.split()
    ]


def _fits(glob: str, name: str) -> bool:
    start, star, end = glob.partition("*")
    return name.startswith(start) and name.endswith(end) if star else name == glob
