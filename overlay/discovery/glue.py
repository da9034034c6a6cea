"""Writes hosts as a GLUE 1.2 `Site`, in revision 2 of its XML Schema mapping.

The document is valid whatever the attributes hold: a value that does not fit its field is left out
of it, and characters that cannot be printed are spelled out. `RunTimeEnv` lists every attribute.
"""

from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from overlay.core.attributes import Value
from overlay.core.wording import printable

NAMESPACE = "http://forge.cnaf.infn.it/glueschema/Spec/V12/R2"
INTEGER_MAX = 10**18
"""XML Schema obliges a reader to take 18 digits."""
_TEXT = None
_MIB_PER_GIB = 1024

# Element, then field: the attribute and what to multiply it by. In the schema's order.
_Fields = dict[str, tuple[str, int | None]]
_BEFORE_VARIABLES: dict[str, _Fields] = {
    "Architecture": {
        "PlatformType": ("arch", _TEXT),
        "SMPSize": ("cores", 1),
        "SMTSize": ("threads", 1),
    },
    "MainMemory": {
        "RAMSize": ("memory_gib", _MIB_PER_GIB),
        "RAMAvailable": ("memory_free_gib", _MIB_PER_GIB),
    },
    "OperatingSystem": {"Name": ("os", _TEXT), "Release": ("kernel", _TEXT)},
    "Processor": {
        "Vendor": ("cpu_vendor", _TEXT),
        "Model": ("cpu_model", _TEXT),
        "ClockSpeed": ("clock_mhz", 1),
    },
    "Load": {"Last1Min": ("load1", 100)},
    "NetworkAdapter": {"IPAddress": ("address", _TEXT)},
}
_AFTER_VARIABLES: dict[str, _Fields] = {
    "LocalFileSystem": {
        "Size": ("disk_gib", _MIB_PER_GIB),
        "AvailableSpace": ("disk_free_gib", _MIB_PER_GIB),
    },
}
_KEYED_BY_NAME = ("NetworkAdapter", "LocalFileSystem")

_Attributes = Mapping[str, Value | None]


def to_glue(hosts: Iterable[_Attributes], complete: bool = True) -> str:
    """The document for these hosts, each given as its attributes. Store it as UTF-8."""
    site = Element("Site", xmlns=NAMESPACE, UniqueID="overlay")
    SubElement(site, "OtherInfo").text = f"complete={str(complete).lower()}"
    site.extend(_host(attributes) for attributes in hosts)
    indent(site)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(site, encoding="unicode")}\n'


def _host(attributes: _Attributes) -> Element:
    name = printable(str(attributes["name"]))
    host = Element("Host", UniqueID=name)
    SubElement(host, "Name").text = name
    _describe(host, _BEFORE_VARIABLES, attributes)
    variables = SubElement(host, "RunTimeEnv")
    for key, value in sorted(attributes.items()):
        SubElement(variables, "Variable").text = printable(f"{key}={_or_blank(value)}")
    _describe(host, _AFTER_VARIABLES, attributes)
    return host


def _describe(host: Element, elements: dict[str, _Fields], attributes: _Attributes) -> None:
    for tag, fields in elements.items():
        texts = {
            field: text
            for field, (name, scale) in fields.items()
            if (text := _field(attributes.get(name), scale))
        }
        if texts:
            SubElement(host, tag, {"Name": "default", **texts} if tag in _KEYED_BY_NAME else texts)


def _field(value: Value | None, scale: int | None) -> str:
    if scale is None:
        return printable(_or_blank(value))
    if isinstance(value, int | float) and abs(value * scale) < INTEGER_MAX:
        return str(round(value * scale))
    return ""


def _or_blank(value: Value | None) -> str:
    return "" if value is None else str(value)
