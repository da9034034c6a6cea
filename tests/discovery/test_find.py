"""Ordered queries, JSDL and GLUE: in the emulator, and through HTTP and the command."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from emulator.fleet import Fleet
from overlay.core.errors import InputError
from overlay.discovery.glue import NAMESPACE, to_glue
from overlay.discovery.messages import Ask
from overlay.discovery.order import Order, find_best
from overlay.discovery.query import Host
from overlay.expr import parse
from tests.cli.test_commands import HTTP, document, invoke, names, run
from tests.host.test_http import call
from tests.support.hosts import open_fleet

GLUE = {"g": NAMESPACE}
JOB = """<Resources><TotalResourceCount>{count}</TotalResourceCount>
<IndividualCPUCount><LowerBoundedRange>8</LowerBoundedRange></IndividualCPUCount>
<TotalCPUTime><Exact>60</Exact></TotalCPUTime></Resources>"""
DESCRIBED = ("arch", "cores", "memory_gib", "os", "clock_mhz", "load1", "address", "disk_gib")
TEXT = st.text(st.characters(exclude_categories=())) | st.just("]]><a b='&\x00\ufffe\ud800")


@pytest.fixture(scope="module")
def schema(shared):
    return etree.XMLSchema(file=str(shared / "data/schemas/glue-1.2-r2.xsd"))


@given(TEXT, st.dictionaries(st.sampled_from(DESCRIBED) | TEXT, TEXT | st.floats() | st.integers()))
def test_glue_is_valid_whatever_the_attributes_hold(schema, name, attributes):
    site = etree.fromstring(to_glue([{**attributes, "name": name}]).encode())
    schema.assertValid(site)
    assert len(site.findall(".//g:Variable", GLUE)) == len({*attributes, "name"})


def test_glue_has_its_own_units(schema):
    attributes = {"name": "a", "cores": 8, "memory_gib": 1.5, "load1": 0.7, "site": "<é>"}
    site = etree.fromstring(to_glue([attributes]).encode())
    assert site.xpath("g:Host/*/@*", namespaces=GLUE) == ["8", "1536", "70"]
    assert site.findall(".//g:Variable", GLUE)[-1].text == "site=<é>"
    schema.assertValid(etree.fromstring(to_glue([], complete=False).encode()))


@pytest.mark.parametrize(
    ("order", "expected"),
    [("x", "bcaedfg"), ("X desc", "abcdefg"), ("-x, -name", "acbdegf"), ("`x` ASC", "bcaedfg")],
)
def test_numbers_come_before_text_and_missing_values_last(order, expected):
    values = {"a": 10, "b": 2, "c": 2.0, "d": "ab", "e": "a", "f": math.nan}
    hosts = [Host(name, {"name": name, "x": x}) for name, x in values.items()]
    ordered = Order.parse(order).sort([Host("g", {"name": "g"}), *hosts])
    assert "".join(host.name for host in ordered) == expected


@pytest.mark.parametrize("order", ["", ",", "-", "x down", "x:desc", 3])
def test_a_bad_order_is_refused(order):
    with pytest.raises(InputError, match="cannot order by"):
        Order.parse(order)


def test_the_best_are_the_best_of_all_matches_and_a_host_that_cannot_answer_makes_them_doubtful():
    fleet = Fleet(seed=3)
    hosts = fleet.join(60, over_s=3, attributes=lambda n: {"cores": n % 3, "load": n * 37 % 60})
    fleet.run_for(15)

    def ask():
        discovery = hosts[0].node.discovery
        found = fleet.wait(find_best(discovery, parse("cores > 0"), 4, Order.parse("load")))
        return [host.attributes["load"] for host in found.hosts], found.complete

    assert ask() == ([1, 2, 4, 5], True)
    hosts[13].node.endpoint.serve(Ask, lambda _sender, _ask: None)
    assert ask() == ([2, 4, 5, 7], False)
    fleet.kill(hosts[13])
    assert ask() == ([2, 4, 5, 7], True)


def test_a_scenario_orders_its_queries(emulate):
    result, out = emulate(
        """
        duration = "20s"
        nodes = { inventory = "hosts.csv", join_over = "2s" }
        [[events]]
        name = "best"
        at = "15s"
        do = "find"
        where = "cores > 4"
        limit = 2
        order_by = "cores desc"
        """,
        hosts="name,cores\n" + "".join(f"h{n},{n}\n" for n in range(25)),
    )
    assert (result["events"]["best"]["recall"], result["events"]["best"]["wrong"]) == (1, 0)
    assert json.loads((out / "operations.jsonl").read_text())["hosts"] == ["h24", "h23"]


def test_a_bad_file_is_reported_with_no_node(tmp_path):
    result = invoke(tmp_path, "find", "--jsdl", "-", input="<a>\n</b>")
    assert (result.exit_code, "line 2" in result.stderr) == (2, True)


async def test_real_nodes(tmp_path):
    job = tmp_path / "job.jsdl"
    async with open_fleet(tmp_path, 3, http=HTTP) as fleet:
        for agent, cores in zip(fleet.agents, (16, 4, 32), strict=True):
            await agent.handle.set_attributes({"cores": cores})
        first = fleet.agents[0]
        best = await document(first, "find", "cores > 1", "--order-by", "-cores", "--limit", "2")
        assert names(best) == ["n2", "n0"]
        assert "has coers" in (await run(first, "find", "--order-by", "coers")).stderr

        job.write_text(JOB.format(count=1))
        result = await run(first, "find", f"--jsdl={job}", "--order-by=cores desc", "--format=glue")
        site = etree.fromstring(result.stdout_bytes)
        assert site.xpath("g:Host/@UniqueID", namespaces=GLUE) == ["n2"]
        assert (result.exit_code, "line 3: TotalCPUTime" in result.stderr) == (0, True)

        job.write_text(JOB.format(count=3))
        short = await document(first, "find", f"--jsdl={job}", exit_code=1)
        assert (names(short), short["where"]) == (["n0", "n2"], "cores >= 8")
        assert short["unmet"] == (await first.handle.find_jsdl(job.read_text())).unmet is not None

        body = json.dumps({"document": JOB.format(count=2), "format": "glue"})
        status, answer = await call(first, "POST", "/v1/hosts/jsdl", body)
        assert (status, json.loads(answer)["glue"].count("<Host ")) == (200, 2)
        assert (await call(first, "POST", "/v1/hosts/jsdl", "{}"))[0] == 400
