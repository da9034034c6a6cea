"""Expressions, the index, and JSDL documents."""

from overlay import expr
from overlay.discovery.jsdl.resources import read_job

from .kit import KIB, Trial, dense, each, on_a_node, settings

OPEN = "<JobDefinition><JobDescription><Resources>"
CLOSE = "</Resources></JobDescription></JobDefinition>"


def job(resource: str, pattern: str, count: int) -> object:
    return read_job(f"{OPEN}<{resource}>{each(pattern, count)}</{resource}>{CLOSE}")


def long_job(size: int) -> object:
    head, tail = (text.replace("Resources", "Application") for text in (OPEN, CLOSE))
    return read_job(dense(size, head, "<Argument>@</Argument>", tail))


def deep_job(levels: int) -> object:
    nest = "<a>" * (levels - 1) + "</a>" * (levels - 1)
    return read_job(f"<JobDefinition><JobDescription/>{nest}</JobDefinition>")


ROWS = {
    "An expression": [
        Trial(
            "bytes", 64 * KIB, on_a_node(lambda node, n: node.find(dense(n, "", "a>@ or ", "true")))
        ),
        Trial(
            "bytes of arithmetic",
            64 * KIB,
            on_a_node(lambda node, n: node.find(dense(n, "", "a*@%@+", "1>a"))),
        ),
        Trial("levels of arithmetic", 64, lambda n: expr.parse("(" * n + "a" + "*2)" * n + ">1")),
        Trial("levels", 64, lambda n: expr.parse("(" * n + "a > 1" + ")" * n)),
    ],
    "An order; the attribute of an aggregate": [
        Trial("order", 1024, on_a_node(lambda node, n: node.find(order_by="a" * n))),
        Trial("attribute", 1024, on_a_node(lambda node, n: node.aggregate(f"sum({'a' * n})"))),
    ],
    "Indexed attributes; cut points of each": [
        Trial(
            "attributes",
            32,
            lambda n: settings("overlay.discovery.index = [" + each('"a@",', n) + "]"),
        ),
        Trial(
            "points", 255, lambda n: settings(f"overlay.discovery.cells.cores = [{each('@,', n)}]")
        ),
    ],
    "A JSDL document": [Trial("bytes", 512 * KIB, long_job), Trial("levels", 64, deep_job)],
    "Its wildcard names; values or ranges of a resource": [
        Trial("names", 64, lambda n: job("CandidateHosts", "<HostName>h@*</HostName>", n)),
        Trial("values", 256, lambda n: job("IndividualCPUCount", "<Exact>@</Exact>", n)),
    ],
}
