"""An XML document as a tree of elements that know their lines.

A document type is the only way to declare an entity or name an outside file, so a document that
has one with any content is refused before the parser can act on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from overlay.core.errors import InputError
from overlay.core.wording import printable

DOCUMENT_BYTES_MAX = 512 * 1024
DEPTH_MAX = 64
JSDL = "http://schemas.ggf.org/jsdl/2005/11/jsdl"
_NAME_CHARACTERS_SHOWN = 80
_ADVICE = {
    expat.errors.XML_ERROR_UNBOUND_PREFIX: 'declare it on the first element, as xmlns:PREFIX="..."',
    expat.errors.XML_ERROR_UNDEFINED_ENTITY: "write the character itself, and &amp; for &",
    expat.errors.XML_ERROR_INVALID_TOKEN: "write &amp; for & and &lt; for <, and save it as UTF-8",
    expat.errors.XML_ERROR_TAG_MISMATCH: "close the elements in the order that they were opened",
    expat.errors.XML_ERROR_NO_ELEMENTS: "the document is empty or cut short",
    expat.errors.XML_ERROR_MISPLACED_XML_PI: "remove whatever comes before <?xml",
}


@dataclass(slots=True)
class Element:
    name: str
    """With its prefix if it is a vendor's, so that it cannot be taken for one of JSDL's."""
    place: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    taken: bool = False
    """Whether the reader has dealt with it."""

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def take(self, *names: str) -> list["Element"]:
        """The children with these names, which now count as dealt with."""
        found = [child for child in self.children if child.name in names]
        for child in found:
            child.taken = True
        return found

    def descendants(self) -> Iterator["Element"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def remark(self, text: str) -> str:
        return printable(f"{self.place}: {self.name[:_NAME_CHARACTERS_SHOWN]} {text}")

    def refuse(self, cause: str) -> NoReturn:
        raise InputError(self.remark(cause))


def read_document(document: str | bytes, source: str) -> Element:
    """The parent of the root element. Bytes are decoded as the document itself declares."""
    if len(document) > DOCUMENT_BYTES_MAX:
        raise InputError(
            f"{source}: larger than the limit of {DOCUMENT_BYTES_MAX // 1024} KiB; "
            "keep only the Resources element"
        )
    return _Builder(source).build(document)


class _Builder:
    def __init__(self, source: str) -> None:
        self._source = source
        self._open = [Element("document", source)]
        self._own_namespaces = {JSDL}
        self._parser = parser = expat.ParserCreate(namespace_separator=" ")
        parser.namespace_prefixes = True
        parser.StartDoctypeDeclHandler = self._on_doctype
        parser.StartElementHandler = self._on_start
        parser.EndElementHandler = lambda _: self._open.pop()
        parser.CharacterDataHandler = lambda text: self._open[-1].pieces.append(text)

    def build(self, document: str | bytes) -> Element:
        try:
            self._parser.Parse(document, True)
        except expat.ExpatError as error:
            cause = expat.errors.messages[error.code]
            raise InputError(
                f"{self._place}, column {error.offset + 1}: not well-formed XML: {cause}; "
                + _ADVICE.get(cause, "check that it is a JSDL document")
            ) from None
        except (LookupError, ValueError):
            raise InputError(f"{self._source}: unreadable encoding; save it as UTF-8") from None
        return self._open[0]

    @property
    def _place(self) -> str:
        return f"{self._source}: line {self._parser.CurrentLineNumber}"

    def _on_doctype(self, _: str, system: str | None, public: str | None, subset: int) -> None:
        if system is not None or public is not None or subset:
            raise InputError(
                f"{self._place}: entities and outside references are never expanded; "
                "remove the DOCTYPE, and write the values in place"
            )

    def _on_start(self, name: str, attributes: dict[str, str]) -> None:
        if len(self._open) > DEPTH_MAX:
            raise InputError(f"{self._place}: elements nest more than {DEPTH_MAX} deep")
        namespace, local, prefix = _split(name)
        if len(self._open) == 1:
            self._own_namespaces.add(namespace)
        # Writers put JSDL's elements under any default namespace, or none.
        is_own = not prefix or namespace in self._own_namespaces
        element = Element(
            local if is_own else f"{prefix}:{local}",
            self._place,
            {_split(key)[1]: value.strip() for key, value in attributes.items()},
        )
        self._open[-1].children.append(element)
        self._open.append(element)


def _split(name: str) -> tuple[str, str, str]:
    """The namespace, local name and prefix."""
    if " " not in name:
        return "", name, ""
    namespace, local, prefix, *_ = *name.split(" "), ""  # expat leaves out an empty prefix
    return namespace, local, prefix
