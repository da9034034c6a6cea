"""Says what to install when a feature's packages are missing."""

from importlib.util import find_spec

from overlay.core.errors import InputError

_PACKAGES = {
    "kademlia": ("kademlia",),
    "mdns": ("zeroconf",),
    "plots": ("matplotlib",),
    "solve": ("lark", "ortools"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _PACKAGES[extra]))


def require_extra(extra: str, feature: str) -> None:
    """Raise InputError unless the extra is installed. Nothing is imported."""
    if not has_extra(extra):
        raise InputError(f"{feature} needs the extra `{extra}`; {how_to_install(extra)}")


def how_to_install(extra: str) -> str:
    """From a clone, as Overlay is not published under any name."""
    return f"in a clone of Overlay, run: pip install '.[{extra}]'"
