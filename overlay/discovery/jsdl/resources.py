"""Reads the `Resources` of a JSDL 1.0 document, with XtreemOS's `dynamic-epsilon`.

Documents are read as their writers meant them, valid or not. Every element under `Resources`
either becomes part of the job or is named in its `ignored`.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from unicodedata import normalize

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.discovery.jsdl.document import Element, read_document
from overlay.discovery.jsdl.ranges import (
    Interval,
    RangeValue,
    literal,
    read_boolean,
    read_number,
    read_range,
)
from overlay.expr import EXPRESSION_BYTES_MAX, quote_value

PATTERNS_MAX = 64
INTERVALS_MAX = 256
_GIB = 2**30

# Resource: the attribute, and how many of JSDL's bytes, hertz or bits a second make one of it.
_INDIVIDUAL = {
    "IndividualCPUCount": ("cores", 1),
    "IndividualCPUSpeed": ("clock_mhz", 10**6),
    "IndividualPhysicalMemory": ("memory_gib", _GIB),
    "IndividualDiskSpace": ("disk_gib", _GIB),
    "IndividualNetworkBandwidth": ("net_gbps", 10**9),
}
_TOTAL = {
    "TotalCPUCount": ("cores", 1),
    "TotalPhysicalMemory": ("memory_gib", _GIB),
    "TotalDiskSpace": ("disk_gib", _GIB),
}
_AMOUNTS = ("cores", "memory_gib", "disk_gib", "net_gbps")
"""A host can give a job part of these, so any host with at least an `Exact` amount will do."""
_FREE = {"memory_gib": "memory_free_gib", "disk_gib": "disk_free_gib"}
_SHARED_BY_LOAD = ("cores", "clock_mhz")

_X86_32 = ("x86_32", "x86", "i386", "i486", "i586", "i686")
_X86_64 = ("x86_64", "amd64", "AMD64")
_ARCHITECTURES = {
    "x86": _X86_64 + _X86_32,
    "x86_32": _X86_32,
    "x86_64": _X86_64,
    "amd64": _X86_64,
    "arm": ("arm", "aarch64", "arm64", "armv6l", "armv7l", "armv8l"),
    "aarch64": ("aarch64", "arm64"),
    "arm64": ("aarch64", "arm64"),
    "powerpc": ("powerpc", "ppc", "ppc64", "ppc64le"),
    "sparc": ("sparc", "sparc64"),
    "mips": ("mips", "mips64"),
    "parisc": ("parisc", "parisc64"),
}
_SYSTEMS = {
    "linux": ("linux", "Linux", "Debian", "Ubuntu", "CentOS", "Fedora", "RHEL"),
    "macos": ("darwin", "macos"),
    "solaris": ("sunos", "solaris"),
    "winnt": ("windows", "winnt"),
}
_UNSPECIFIC = ("", "other", "unknown", "not_applicable")
_REASONS = {
    "IndividualCPUTime": "limits a running job, and selects no hosts",
    "TotalCPUTime": "limits a running job, and selects no hosts",
    "IndividualVirtualMemory": "is not something that hosts report",
    "TotalVirtualMemory": "is not something that hosts report",
    "FileSystem": "is not something that hosts report; IndividualDiskSpace is",
}

Check = Callable[[Mapping[str, Value]], bool]


@dataclass(slots=True)
class Job:
    """What a document asks for."""

    conditions: list[str] = field(default_factory=list)
    checks: dict[str, Check] = field(default_factory=dict)
    """What no expression can say, by its description. The asker applies these to the matches."""
    count: RangeValue | None = None
    totals: dict[str, RangeValue] = field(default_factory=dict)
    """By attribute, its sum over the chosen hosts."""
    portions: dict[str, RangeValue] = field(default_factory=dict)
    """By attribute, the `Exact` amounts of which the job takes one on each host."""
    ignored: list[str] = field(default_factory=list)

    @property
    def where(self) -> str:
        return " and ".join(self.conditions) or "true"

    def takes(self, attribute: str, amount: float) -> float:
        """What a host that has this amount adds to the job's total."""
        wanted = self.portions.get(attribute, ())
        portions = ((each.low + each.high) / 2 for each in wanted if each.low <= amount)
        return min(max(portions, default=amount), amount)


def read_job(document: str | bytes, source: str = "JSDL") -> Job:
    """Raises an InputError that names `source` and the line."""
    elements = list(read_document(document, source).descendants())
    descriptions = [each for each in elements if each.name == "JobDescription"]
    sections = [each for each in elements if each.name == "Resources"]
    if len(descriptions) > 1:
        descriptions[1].refuse("begins a second job; put each in a file of its own")
    if not descriptions and not sections:
        elements[0].refuse("holds no JobDescription or Resources; check that this is JSDL")
    reader = _Reader()
    for each in elements:
        if each.name.rpartition(":")[2] == "include" and "href" in each.attributes:
            reader.ignore(each, "refers to another document, which is never opened")
        elif each.name.endswith(":Resources"):
            reader.ignore(each, "is not in JSDL's namespace")
    for resources in sections:
        reader.read(resources)
    if len(reader.job.where.encode()) > EXPRESSION_BYTES_MAX:
        raise InputError(
            f"{source}: the resources make an expression of over {EXPRESSION_BYTES_MAX:,} bytes; "
            "list fewer values"
        )
    return reader.job


class _Reader:
    def __init__(self) -> None:
        self.job = Job()

    def read(self, resources: Element) -> None:
        self._hosts(resources.take("CandidateHosts", "CandidateHost"))
        for architecture in resources.take("CPUArchitecture"):
            self._kind(architecture, "arch", _ARCHITECTURES, "CPUArchitectureName")
        for system in resources.take("OperatingSystem"):
            self._system(system)
        for resource in resources.take(*_INDIVIDUAL):
            self._individual(resource)
        for resource in resources.take(*_TOTAL, "TotalResourceCount"):
            self._total(resource)
        for flag in resources.take("ExclusiveExecution"):
            if read_boolean(flag, flag.text):
                self.ignore(flag, "needs a reservation, and a query makes none")
        self._name_the_rest(resources)

    def ignore(self, element: Element, reason: str) -> None:
        element.taken, element.children = True, []
        self.job.ignored.append(element.remark(f"is not honoured: it {reason}"))

    def _name_the_rest(self, parent: Element) -> None:
        for child in parent.children:
            if child.taken:
                self._name_the_rest(child)
            elif child.name != "Description":
                self.ignore(child, _REASONS.get(child.name, "is not part of JSDL 1.0 here"))

    def _hosts(self, lists: list[Element]) -> None:
        entries = [entry for each in lists for entry in (each, *each.take("HostName"))]
        names = dict.fromkeys(entry.text for entry in entries if entry.text)
        patterns = [name for name in names if "*" in name or "?" in name]
        if len(patterns) > PATTERNS_MAX:
            lists[0].refuse(f"may have {PATTERNS_MAX} wildcard names; use broader ones")
        if names:  # host names ignore case, and text in an expression does not
            described = f"name matches {' or '.join(map(quote_value, names))}"
            self.job.checks[described] = partial(_is_named, set(map(_fold, names)), patterns)
        elif lists:
            self.ignore(lists[0], "names no host")

    def _system(self, system: Element) -> None:
        for kind in system.take("OperatingSystemType"):
            self._kind(kind, "os", _SYSTEMS, "OperatingSystemName")
        if system.text or system.take("OperatingSystemName"):
            self._kind(system, "os", _SYSTEMS, "OperatingSystemName")
        for version in system.take("OperatingSystemVersion"):
            if version.text:
                self.job.conditions.append(f"not kernel != {quote_value(version.text)}")
                remark = "is honoured only for hosts that have been given the attribute `kernel`"
                self.job.ignored.append(version.remark(remark))

    def _kind(
        self, parent: Element, attribute: str, synonyms: dict[str, tuple[str, ...]], child: str
    ) -> None:
        names = [each.text for each in parent.take(child)] or [parent.text]
        if any(name.lower() in _UNSPECIFIC for name in names):
            self.ignore(parent, "names no particular kind")
            return
        spellings = (synonyms.get(name.lower(), (name.lower(), name)) for name in names)
        self.job.conditions.append(_one_of(attribute, (one for each in spellings for one in each)))

    def _individual(self, resource: Element) -> None:
        attribute, unit = _INDIVIDUAL[resource.name]
        if not (allowed := self._range(resource, unit)):
            return
        if attribute in _AMOUNTS:
            if all(each.is_exact for each in allowed):
                self.job.portions[attribute] = allowed
            allowed = RangeValue(Interval(each.low) if each.is_exact else each for each in allowed)
        terms = [interval.condition(attribute) for interval in allowed]
        share = self._dynamic_epsilon(resource, allowed, attribute in (*_FREE, *_SHARED_BY_LOAD))
        if share and attribute in _FREE:
            terms = [
                f"{term} and {_FREE[attribute]} >= {literal(share * interval.low)}"
                for term, interval in zip(terms, allowed, strict=True)
            ]
        elif share:
            floors = " or ".join(literal(share * interval.low) for interval in allowed)
            described = f"{attribute} * (1 - cpu_pct / 100) >= {floors}"
            self.job.checks[described] = partial(_has_idle, attribute, allowed, share)
        self.job.conditions.append(terms[0] if len(terms) == 1 else f"({' or '.join(terms)})")

    def _total(self, resource: Element) -> None:
        attribute, unit = _TOTAL.get(resource.name, (None, 1))
        if not (allowed := self._range(resource, unit)):
            return
        if (self.job.totals.get(attribute) if attribute else self.job.count) is not None:
            resource.refuse("is given twice; put all the values that it allows in one element")
        self._dynamic_epsilon(resource, allowed, can_change=False)
        if attribute:
            self.job.totals[attribute] = allowed
            self.job.conditions.append(f"{attribute} >= 0")
        elif allowed.most < 1:
            resource.refuse("asks for no hosts; leave it out to list all matches")
        else:
            self.job.count = allowed

    def _range(self, resource: Element, unit: float) -> RangeValue:
        allowed = read_range(resource, unit)
        if len(allowed) > INTERVALS_MAX:
            resource.refuse(f"may list {INTERVALS_MAX} values or ranges; merge some")
        if not allowed:
            self.ignore(resource, "holds no Exact, Range, LowerBoundedRange or UpperBoundedRange")
        return allowed

    def _dynamic_epsilon(self, resource: Element, allowed: RangeValue, can_change: bool) -> float:
        """The share of the lower bound that must be free now, or 0."""
        share = read_number(resource, resource.attributes.get("dynamic-epsilon", "0"))
        if not 0 <= share <= 1:
            resource.refuse("needs a dynamic-epsilon between 0 and 1")
        if share and not can_change:
            remark = "is honoured without its dynamic-epsilon: hosts do not report how much is free"
            self.job.ignored.append(resource.remark(remark))
            return 0
        if share and allowed.least == -math.inf:
            resource.refuse("has no lower bound for dynamic-epsilon to multiply; give it one")
        return share


def _one_of(attribute: str, values: Iterable[str]) -> str:
    quoted = list(dict.fromkeys(map(quote_value, values)))
    return f"{attribute} in ({', '.join(quoted)})" if quoted[1:] else f"{attribute} == {quoted[0]}"


def _is_named(names: set[str], patterns: list[str], host: Mapping[str, Value]) -> bool:
    name = _fold(str(host["name"]))
    return name in names or any(fnmatchcase(name, _fold(each)) for each in patterns)


def _fold(name: str) -> str:
    """As in DNS, neither case nor a final dot makes another name."""
    return normalize("NFC", name).lower().removesuffix(".")


def _has_idle(attribute: str, allowed: RangeValue, share: float, host: Mapping[str, Value]) -> bool:
    peak, busy_pct = host.get(attribute), host.get("cpu_pct")
    if not isinstance(peak, int | float) or not isinstance(busy_pct, int | float):
        return False
    idle = peak * (100 - busy_pct) / 100
    return any(each.holds(peak) and idle >= round(share * each.low, 9) for each in allowed)
