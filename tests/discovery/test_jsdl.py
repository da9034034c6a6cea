"""JSDL documents become expressions, counts and totals, or else one clear message."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from overlay.core.errors import InputError
from overlay.discovery.jsdl.choice import choose, matches_needed
from overlay.discovery.jsdl.document import DOCUMENT_BYTES_MAX, JSDL
from overlay.discovery.jsdl.resources import read_job
from overlay.discovery.query import Found, Host
from overlay.expr import parse

GIB = 2**30


def document(resources):
    return (
        f'<JobDefinition xmlns="{JSDL}" xmlns:v="urn:vendor"><JobDescription>\n'
        f"<Resources>{resources}</Resources></JobDescription></JobDefinition>"
    )


def tag(name, *content, **attributes):
    written = "".join(f' {key.replace("_", "-")}="{value}"' for key, value in attributes.items())
    return f"<{name}{written}>{''.join(map(str, content))}</{name}>"


def at_least(value, **attributes):
    return tag("LowerBoundedRange", value, **attributes)


def at_most(value):
    return tag("UpperBoundedRange", value)


def exactly(value, **attributes):
    return tag("Exact", value, **attributes)


def between(low, high):
    return tag("Range", tag("LowerBound", low), tag("UpperBound", high))


def cores(*content, **attributes):
    return tag("IndividualCPUCount", *content, **attributes)


def answer(resources, hosts, limit=None):
    job = read_job(document(resources))
    listed = [Host(name, {"name": name, **attributes}) for name, attributes in hosts.items()]
    matches = [host for host in listed if parse(job.where).matches(host.attributes)]
    chosen = choose(job, Found(matches[: matches_needed(job, limit)], True), limit)
    return [host.name for host in chosen.hosts], chosen


@pytest.mark.parametrize(
    ("resources", "where"),
    [
        ("", "true"),
        (cores(exactly("8.0")), "cores >= 8"),
        (cores(exactly(8, epsilon=2)), "cores >= 6"),
        (cores(at_least(8, exclusiveBound="true")), "cores > 8"),
        (cores(between(2, "INF")), "cores >= 2"),
        (cores(at_least(8), at_most(2), exactly(4)), "(cores <= 2 or cores >= 8 or cores >= 4)"),
        (cores(tag("UpperBound", 8), tag("LowerBound", 2)), "2 <= cores <= 8"),
        (cores(" 4 "), "cores >= 4"),
        (tag("IndividualPhysicalMemory", exactly(2 * GIB)), "memory_gib >= 2"),
        (tag("IndividualCPUSpeed", exactly(2e9, epsilon=1e8)), "1900 <= clock_mhz <= 2100"),
        (tag("IndividualPhysicalMemory", GIB // 2), "memory_gib >= 0.5"),
        (tag("IndividualDiskSpace", at_most(100 * GIB)), "disk_gib <= 100"),
        (tag("IndividualCPUSpeed", at_least("2.4e9")), "clock_mhz >= 2400"),
        (tag("IndividualNetworkBandwidth", at_least("1E10")), "net_gbps >= 10"),
        (
            tag("IndividualPhysicalMemory", between(10 * GIB, 20 * GIB), dynamic_epsilon=0.8),
            "10 <= memory_gib <= 20 and memory_free_gib >= 8",
        ),
        (tag("CPUArchitecture", 'a" or true'), r'arch == "a\" or true"'),
        (tag("ExclusiveExecution", "false"), "true"),
    ],
)
def test_resources_become_an_expression(resources, where):
    job = read_job(document(resources))
    assert (parse(job.where).text, job.ignored) == (where, [])


@pytest.mark.parametrize(
    ("asked", "arch"), [("x86_64", "amd64"), ("arm", "aarch64"), ("powerpc", "ppc64le")]
)
def test_architectures_are_mapped(asked, arch):
    resources = tag("CPUArchitecture", tag("CPUArchitectureName", asked))
    assert answer(resources, {"a": {"arch": arch}, "b": {"arch": "i686"}})[0] == ["a"]


def test_dynamic_epsilon_on_speed_weighs_the_peak_by_the_idle_share():
    hosts = {
        "idle": {"clock_mhz": 2000, "cpu_pct": 50},
        "busy": {"clock_mhz": 2000, "cpu_pct": 52},
        "fast": {"clock_mhz": 4000, "cpu_pct": 70},
        "slow": {"clock_mhz": 1900, "cpu_pct": 0},
        "silent": {"clock_mhz": 4000},
    }
    resources = tag("IndividualCPUSpeed", at_least(2e9), dynamic_epsilon=0.5)
    assert answer(resources, hosts)[0] == ["idle", "fast"]


@pytest.mark.parametrize("others", ["", tag("HostName", "db*")])
def test_host_names_ignore_case(others):
    hosts = {name: {} for name in ["WEB1", "web10", "Web2.lan", "web3"]}
    names = "".join(tag("HostName", name) for name in ["web1", "wEB2.LAN.", "WEB3"])
    assert answer(tag("CandidateHosts", names, others), hosts)[0] == ["WEB1", "Web2.lan", "web3"]


def test_a_larger_host_gives_the_exact_amount_and_no_more_to_a_total():
    hosts = {"a": {"cores": 2}, "b": {"cores": 64}, "c": {"cores": 8}, "d": {"cores": 4}}
    assert answer(cores(exactly(4)), hosts)[0] == ["b", "c", "d"]
    names, chosen = answer(cores(exactly(4)) + tag("TotalCPUCount", exactly(8)), hosts)
    assert (names, chosen.ignored) == (["b", "c"], [])
    assert answer(cores(exactly(4)) + tag("TotalCPUCount", at_least(16)), hosts)[1].unmet


def test_a_wildcard_is_applied_before_the_count():
    hosts = {name: {} for name in ["x.example.com", "a.Example.org", "solo", "b.example.org"]}
    names = tag("CandidateHost", tag("HostName", "*.example.org"), tag("HostName", "solo"))
    assert answer(names + tag("TotalResourceCount", 2), hosts)[0] == ["a.Example.org", "solo"]


@pytest.mark.parametrize(
    ("resources", "name"),
    [
        (tag("v:IndividualCPUCount", exactly(2)), "v:IndividualCPUCount"),
        (tag("TotalCPUTime", exactly(2)), "TotalCPUTime"),
        (tag("FileSystem", tag("DiskSpace", at_least(1))), "FileSystem"),
        (tag("ExclusiveExecution", "true"), "ExclusiveExecution"),
        (cores(exactly(2), tag("Exat", 4)), "Exat"),
        (cores(), "IndividualCPUCount"),
        (tag("IndividualNetworkBandwidth", 1, dynamic_epsilon=1), "IndividualNetworkBandwidth"),
        (tag("v:include", href="more.xml"), "v:include"),
    ],
)
def test_what_cannot_be_honoured_is_named_once(resources, name):
    (remark,) = read_job(document(resources), "job").ignored
    assert remark.startswith(f"job: line 2: {name} ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (document(cores(at_least(2), at_most(8))), "line 2: IndividualCPUCount .* one Range"),
        (document(cores(between(8, 2))), "line 2: LowerBound leaves no value"),
        (document(cores(exactly("4 cores"))), "line 2: Exact has '4 cores' for a number"),
        (document(cores(at_least("NaN"))), "for a number"),
        (document(cores(exactly("INF"))), "finite"),
        (document(cores(at_least(1, exclusiveBound="maybe"))), "true or false"),
        (document(cores(at_least(1), dynamic_epsilon=80)), "between 0 and 1"),
        (document(cores(at_most(8), dynamic_epsilon=0.5)), "no lower bound"),
        (document(tag("TotalResourceCount", 0)), "asks for no hosts"),
        (document("<a>" * 100), "nest more than 64"),
        (document(" " * DOCUMENT_BYTES_MAX), "larger than the limit"),
        ('<!DOCTYPE a [<!ENTITY n "4">]>' + document(cores("&n;")), "never expanded"),
        ('<!DOCTYPE a SYSTEM "absent.dtd">' + document(""), "never expanded"),
        (document(cores("&n;")), "line 2, column 32: .* undefined entity"),
        (b'<?xml version="1.0" encoding="nonesuch"?><a/>', "encoding"),
        ("<html/>", "check that this is JSDL"),
        ("", "empty"),
    ],
    ids=lambda each: each[-24:],
)
def test_bad_documents(text, message):
    with pytest.raises(InputError, match=f"^job: .*{message}"):
        read_job(text, "job")


def test_a_document_declares_its_own_encoding():
    text = document(tag("CandidateHosts", tag("HostName", "hôte")))
    for encoding in ("utf-16", "iso-8859-1"):
        declared = f'<?xml version="1.0" encoding="{encoding}"?>{text}'
        for form in (declared, declared.encode(encoding)):
            assert list(read_job(form).checks) == ['name matches "hôte"']


@pytest.mark.parametrize(
    ("resources", "names", "unmet", "remarks"),
    [
        ("", "abcd", False, 0),
        (tag("TotalResourceCount", exactly(2)), "ab", False, 0),
        (tag("TotalResourceCount", between(2, 9)), "abcd", False, 0),
        (tag("TotalResourceCount", exactly(3), exactly(8)), "abc", False, 0),
        (tag("TotalResourceCount", exactly(5)), "abcd", True, 0),
        (tag("TotalCPUCount", at_least(10)), "abcd", False, 0),
        (tag("TotalCPUCount", at_least(40)) + tag("TotalResourceCount", 2), "cd", False, 0),
        (tag("TotalCPUCount", exactly(20)), "ac", False, 0),
        (tag("TotalCPUCount", exactly(1)), "a", False, 1),
        (tag("TotalCPUCount", exactly(61)), "abcd", True, 0),
    ],
)
def test_counts_and_totals(resources, names, unmet, remarks):
    hosts = {name: {"cores": 4 << index} for index, name in enumerate("abcd")}
    listed, chosen = answer(resources, hosts)
    assert ("".join(listed), bool(chosen.unmet), len(chosen.ignored)) == (names, unmet, remarks)


@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), max_size=7),
    st.integers(1, 4),
    st.integers(1, 16),
    st.integers(1, 16),
)
def test_the_choice_agrees_with_trying_every_subset(sizes, count, total_cores, total_gib):
    def fits(subset):
        return sum(c for c, _ in subset) == total_cores and sum(m for _, m in subset) >= total_gib

    hosts = {str(n): {"cores": c, "memory_gib": m} for n, (c, m) in enumerate(sizes)}
    resources = tag("TotalResourceCount", count) + tag("TotalCPUCount", total_cores)
    names, chosen = answer(resources + tag("TotalPhysicalMemory", total_gib * GIB), hosts)
    satisfied = not chosen.unmet and not chosen.ignored
    assert satisfied == any(map(fits, combinations(sizes, count)))
    assert not satisfied or (len(names) == count and fits([sizes[int(n)] for n in names]))


def test_real_documents(shared):
    def read(name):
        return read_job((shared / "data/jsdl" / f"{name}.jsdl").read_bytes(), name)

    with pytest.raises(InputError, match=r"line 22, .* unbound prefix"):
        read("gridway-HPCProfileExample")
    assert read("gridsam-bes-netstat").totals["cores"].holds(1)
    assert "IndividualCPUTime" in read("unicore-date_with_resources").ignored[0]
    host = {"name": "a.example.org", "arch": "i686", "os": "linux", "cores": 10}
    host |= {"clock_mhz": 100, "memory_gib": 0.01, "disk_gib": 0.5}
    for name in ("gridway-basicExample", "gridway-POSIXProfileExample"):
        job = read(name)
        assert parse(job.where).matches(host)
        assert not parse(job.where).matches(host | {"arch": "x86_64"})
        assert list(job.checks) == ['name matches "*.example.org"']
        assert all("OperatingSystemVersion" in remark for remark in job.ignored)
