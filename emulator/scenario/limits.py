"""The keys that limit a host, in the units that users write: "10Mbit/s", "50us", "100ppm"."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from emulator.scenario.base import Table
from overlay.core.attributes import Value
from overlay.core.runtime import SECOND, Duration
from overlay.core.wording import quote, suggest
from overlay.files.duration import parse_duration
from overlay.files.tomltext import BadKey

QUEUES = ("up", "down", "processor")
QUEUE_DEFAULT = 1000
QUEUE_MAX = 1_000_000
BITS_PER_S_MIN = 100
BITS_PER_S_MAX = 10**15
BILLION = 10**9
DRIFT_PPB_MAX = BILLION // 10

_NUMBER = r"\s*(\d+\.?\d*|\.\d+)\s*"
_RATE = re.compile(_NUMBER + r"([kKMGT]i?)?(bit/s|b/s|bps|B/s)\s*")
_DRIFT = re.compile(_NUMBER + r"(ppm|%)\s*")
_PER_HOST_KEYS = ("attribute", "unit", "default")


@dataclass(frozen=True)
class PerHost:
    """One amount for all hosts, or each host's own, from a static attribute. Zero is no limit."""

    default: float = 0
    attribute: str | None = None
    unit: str = ""
    """Of the attribute's values that are bare numbers."""

    @staticmethod
    def amount(written: object) -> float:
        raise NotImplementedError

    @classmethod
    def parse(cls, written: object) -> Self:
        if not isinstance(written, dict):
            return cls(cls.amount(written))
        for key in written:
            if key not in _PER_HOST_KEYS:
                raise BadKey(key, f"unknown key; {suggest(key, _PER_HOST_KEYS)}")
        if not isinstance(attribute := written.get("attribute"), str):
            raise BadKey("attribute", 'name the column that holds it, as in attribute = "uplink"')
        default = cls.amount(written["default"]) if "default" in written else 0
        return cls(default, attribute.lower(), str(written.get("unit", "")))

    def of(self, attributes: Mapping[str, Value]) -> float:
        value = attributes.get(self.attribute) if self.attribute else None
        return self.default if value is None else self.read(value)

    def read(self, value: Value) -> float:
        if isinstance(value, str):
            return self.amount(value)
        if not self.unit:
            raise ValueError(f"{value} has no unit; write one after it, or add the key `unit`")
        return self.amount(f"{value:.9f}".rstrip("0").rstrip(".") + self.unit)


class Rate(PerHost):
    """Bits a second."""

    @staticmethod
    def amount(written: object) -> float:
        match = _RATE.fullmatch(written) if isinstance(written, str) else None
        if not match:
            raise ValueError(
                f'{quote(written)} is not a rate; write text such as "512kbit/s", "10Mbit/s" '
                'or "1.5MB/s"'
            )
        number, prefix, unit = match.groups("")
        power = " KMGT".index(prefix[:1].upper() or " ")
        scale: int = (1024 if prefix.endswith("i") else 1000) ** power
        bits_per_s = float(number) * scale * (8 if unit == "B/s" else 1)
        if not BITS_PER_S_MIN <= bits_per_s <= BITS_PER_S_MAX:
            raise ValueError(f"{quote(written)} is out of range; write 100bit/s to 1000Tbit/s")
        return bits_per_s


class Cost(PerHost):
    """Microseconds."""

    @staticmethod
    def amount(written: object) -> float:
        if (cost := parse_duration(written)) > 10 * SECOND:
            raise ValueError(f'{quote(written)} is over 10 s a datagram; add a unit, as in "50us"')
        return cost


class ClockDrift(int):
    """Parts in a billion."""

    @classmethod
    def parse(cls, written: object) -> Self:
        if written == 0:
            return cls(0)
        if isinstance(written, str) and (match := _DRIFT.fullmatch(written)):
            parts = float(match[1]) * (1000 if match[2] == "ppm" else BILLION // 100)
            if parts <= DRIFT_PPB_MAX:
                return cls(round(parts))
        raise ValueError(
            f'{quote(written)} is not a drift; write text such as "50ppm", up to "10%"'
        )


class Bandwidth(Table, frozen=True, kw_only=True):
    up: Rate = Rate()
    down: Rate = Rate()


class Processing(Table, frozen=True, kw_only=True):
    """What costs a host's processor time: each datagram that it receives, and an echo's steps."""

    datagram: Cost = Cost()
    query: Duration = Duration(0)
    send: Duration = Duration(0)
