"""Answers and standing queries. Where it takes thousands of hosts, their summaries are merged."""

from collections.abc import Iterable

import trio

from overlay.core import wire
from overlay.tree.functions.selection import Question, compile_question
from overlay.tree.outline import Outliner, Sighting, Sightings

from .kit import KIB, Curbed, Trial, each, kept, on_a_fleet, on_a_node, settings

HEAL_S = 180


def merged(question: Question, values: Iterable[float]) -> object:
    """The answer over hosts with these values of `a`, after a trip over the wire."""
    aggregate = compile_question(question)
    summary = aggregate.merge([aggregate.sample({"a": value}) for value in values])
    return aggregate.value(wire.decode(wire.encode(summary), aggregate.summary_type))


def sketch(buckets: int) -> object:
    """An octave has 64 buckets."""
    return merged(
        Question("quantile(0.5, a)"), ((64 + n % 64) * 2.0 ** (n // 64) for n in range(buckets))
    )


def outline(count: int) -> None:
    parts = [Sightings(1, 0, [Sighting(1, n, f"node-{n}", "", 1, [])]) for n in range(count)]
    kept(len(Outliner(None, None).merge(parts).vertices), count, 2000)


async def label(nodes, size: int) -> None:
    for number, node in enumerate(nodes):
        await node.set_attributes({"a": str(number) * (size // len(nodes))})


async def long_labels(_, first, second, size: int) -> None:
    await label((first, second), size)
    assert len((await first.aggregate("count()", by="a")).value) == 2


async def long_answers(_, first, second, size: int) -> None:
    """Two queries, of which each holds every label."""
    await label((first, second), size // 2)
    await first.register("all", "count()", by="a")
    await first.register("some", "count()", "true", by="a")
    await trio.sleep(10)
    answers = [each.answer for node in (first, second) for each in await node.standing()]
    lost = [answer for answer in answers if not answer.value]
    assert len(lost) in (0, 2), "only one query may give way"
    if lost:
        raise Curbed(lost[0].note)


async def register(node, count: int, prefix: str = "q") -> None:
    for number in range(count):
        await node.register(f"{prefix}{number}", f"sum({prefix}{number})")


async def waiting(fleet, first, second, count: int) -> None:
    fleet.partition(fleet.live[0])
    await trio.sleep(30)
    await register(first, 64)
    await register(second, count, "r")
    fleet.heal()
    await trio.sleep(HEAL_S)
    kept(sum(each.state == "waiting" for each in await first.standing()), count, 32)


async def removals(fleet, first, _, count: int) -> None:
    await register(first, 1)
    await trio.sleep(10)
    fleet.partition(fleet.live[0])
    await trio.sleep(30)
    await first.unregister("q0")
    for number in range(1, count):
        await first.register(f"q{number}", "count()")
        await first.unregister(f"q{number}")
    fleet.heal()
    await trio.sleep(HEAL_S)
    assert (await first.total()).value == 2
    if await first.standing():
        raise Curbed("the query came back")


ROWS = {
    "Groups in an answer": [
        Trial("groups", 1000, lambda n: merged(Question("count()", by="a"), range(n))),
        Trial("bytes of labels", 191 * KIB, on_a_fleet(long_labels, 2), beyond=KIB),
    ],
    "`k` in `top`": [Trial("k", 1000, on_a_node(lambda node, n: node.aggregate(f"top({n}, a)")))],
    "Buckets in a sketch": [Trial("buckets", 32_768, sketch)],
    "`tree.totals` and `tree.standing`": [
        Trial(
            "totals",
            64,
            lambda n: settings("overlay.tree.totals = [" + each('"sum(a@)",', n) + "]"),
        ),
    ],
    "Registered queries": [
        Trial("queries", 64, on_a_node(register)),
        Trial(
            "bytes",
            2000,
            on_a_node(lambda node, n: node.register("q", "count()", "a > 1".ljust(n))),
            beyond=48,
        ),
        Trial("waiting", 32, on_a_fleet(waiting, 2)),
    ],
    "A query's name": [
        Trial("characters", 64, on_a_node(lambda node, n: node.register("q" * n, "count()"))),
    ],
    "All standing answers together": [
        Trial("bytes of labels", 223 * KIB, on_a_fleet(long_answers, 2), beyond=KIB),
    ],
    "Removals remembered": [Trial("removals", 512, on_a_fleet(removals, 2))],
    "Vertices that `tree` shows": [Trial("vertices", 2000, outline)],
}
