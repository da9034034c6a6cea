"""A JSDL document is refused in printable words, or gives an expression and a choice that fits."""

from fuzz.reading import attempt
from overlay.discovery.jsdl.choice import choose, matches_needed
from overlay.discovery.jsdl.resources import read_job
from overlay.discovery.query import Found, Host
from overlay.expr import parse

_RESOURCES = [
    """<CandidateHosts><HostName>n1</HostName><HostName>n*</HostName></CandidateHosts>
<CPUArchitecture><CPUArchitectureName>x86</CPUArchitectureName></CPUArchitecture>
<OperatingSystem>linux<OperatingSystemVersion>6</OperatingSystemVersion></OperatingSystem>
<ExclusiveExecution>true</ExclusiveExecution>""",
    """<IndividualCPUCount dynamic-epsilon="0.5"><Exact epsilon="1">8</Exact></IndividualCPUCount>
<IndividualDiskSpace dynamic-epsilon="1"><LowerBound>2e9</LowerBound></IndividualDiskSpace>""",
    """<TotalResourceCount><LowerBoundedRange>2</LowerBoundedRange></TotalResourceCount>
<TotalCPUCount><Range><LowerBound>9</LowerBound><UpperBound>40</UpperBound></Range></TotalCPUCount>""",
    """<TotalResourceCount><Exact epsilon="1">3</Exact></TotalResourceCount>
<TotalDiskSpace><UpperBoundedRange exclusiveBound="true">1e12</UpperBoundedRange></TotalDiskSpace>
<v:include xmlns:v="urn:v" href="a"/>""",
]
SEEDS = [f"<Resources>\n{each}\n</Resources>".encode() for each in _RESOURCES] + [
    b"""<?xml version="1.0" encoding="latin-1"?>
<!DOCTYPE j:JobDescription>
<j:JobDescription xmlns:j="urn:j"><j:Resources>
<j:CandidateHosts><![CDATA[n1]]>&#233;&amp;</j:CandidateHosts>
</j:Resources></j:JobDescription>"""
]
WORDS = b"""INF NaN "INF" "-1" "1e308" "1e-320" "0" JobDescription IndividualCPUSpeed FileSystem
IndividualPhysicalMemory TotalPhysicalMemory OperatingSystemType OperatingSystemName other
SYSTEM "utf-16" "shift_jis" "rot13" "idna" "unicode_escape" """
HOSTS = [
    Host(f"n{n}", {"name": f"n{n}", "cores": 4 * n, "disk_gib": 90.5 * n, "cpu_pct": 10 * n})
    for n in range(6)
]


def check(data: bytes) -> None:
    if not (job := attempt(read_job, data)):
        return
    expression = parse(job.where)
    needed = matches_needed(job, None)
    matches = [host for host in HOSTS if expression.matches(host.attributes)][:needed]
    chosen = choose(job, Found(matches, complete=True), None)
    assert all(remark.isprintable() for remark in chosen.ignored)
    if not chosen.unmet and chosen.ignored == job.ignored:  # else it says what it gave up
        assert not job.count or job.count.holds(len(chosen.hosts))
        for name, allowed in job.totals.items():
            assert allowed.holds(sum(job.takes(name, h.attributes[name]) for h in chosen.hosts))
