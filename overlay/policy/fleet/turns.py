"""Asks the fleet which host comes first in a rollout, so that a small share can include it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.expr import parse
from overlay.policy.fleet.release import TURNS, Key, turn_of
from overlay.tree.functions.base import Aggregate, Summary
from overlay.tree.functions.selection import Question

TEXT = ".policy_first_turn"


class Earliest(Summary, frozen=True):
    first: tuple[bool, Annotated[int, Meta(ge=0, lt=TURNS)]] | None
    """Whether the host fails to match, and its turn."""


def first_turn_question(key: Key, where: str) -> Question:
    signer, name = key
    return Question(TEXT, where, f"{signer.hex()} {name}")


class FirstTurn(Aggregate[Earliest]):
    """The least turn among the hosts that trust the signer, those that match coming first.

    One that does not seem to match may still do so, by an attribute that it does not share.
    """

    summary_type = Earliest

    def __init__(self, trusts: Callable[[bytes], bool], question: Question) -> None:
        super().__init__(TEXT)
        signer, _, self._name = (question.by or "").partition(" ")
        self._where = parse(question.where or "true")
        try:
            self._is_trusted = trusts(bytes.fromhex(signer))
        except ValueError:
            raise InputError("a signer is a public key in hexadecimal") from None

    def sample(self, attributes: Mapping[str, Value]) -> Earliest:
        if not self._is_trusted:
            return Earliest(0, 1, None)
        turn = turn_of(self._name, str(attributes["name"]))
        return Earliest(1, 0, (not self._where.matches(attributes), turn))

    def merge(self, summaries: Sequence[Earliest]) -> Earliest:
        return Earliest(
            sum(each.covered for each in summaries),
            sum(each.excluded for each in summaries),
            min((each.first for each in summaries if each.first), default=None),
        )

    def value(self, summary: Earliest) -> int | None:
        return summary.first[1] if summary.first else None
