"""What jobs and services may carry as attributes."""

from collections.abc import Mapping
from math import isfinite

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.core.wording import quote
from overlay.dht.records import check_name
from overlay.directory.errors import NoValue

ATTRIBUTES_MAX = 256


def checked_name(name: str) -> str:
    """An attribute's name as it is stored: in lower case."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"an attribute's name must be some text, not {quote(name)}")
    check_name("attribute's name", name)
    return name.lower()


def checked_value(name: str, value: Value | None) -> Value:
    if value is None or value == "":
        raise NoValue(f"the attribute {quote(name)} has no value; give it one")
    if type(value) not in (int, float, str) or (isinstance(value, float) and not isfinite(value)):
        raise InputError(f"{quote(name)} must be text or a finite number, not {quote(value)}")
    try:
        str(value).encode()
    except UnicodeEncodeError:
        raise InputError(f"the value of {quote(name)} is not valid Unicode; use UTF-8") from None
    return value


def checked_attributes(attributes: Mapping[str, Value | None]) -> dict[str, Value]:
    if len(attributes) > ATTRIBUTES_MAX:
        raise InputError(f"{len(attributes):,} attributes are too many; keep to {ATTRIBUTES_MAX}")
    checked: dict[str, Value] = {}
    for name, value in attributes.items():
        if (stored := checked_name(name)) in checked:
            raise InputError(f"the attribute {quote(name)} is given twice; names ignore case")
        checked[stored] = checked_value(name, value)
    return checked
