"""What a run of the operators found and did."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from overlay.core.attributes import Value
from overlay.core.wording import printable
from overlay.policy.editing.diff import unified_diff
from overlay.policy.editing.placing import split_lines
from overlay.policy.model import Assertion, AttributeOperator
from overlay.policy.system import Access, Kind, LostRace, Refusal

Status: TypeAlias = Literal["kept", "repaired", "failed", "refused", "unsettled"]
"""Unsettled: another assertion of the same run undoes this one."""

_RIVALS_NAMED_MAX = 3


class Outcome(NamedTuple):
    assertion: Assertion
    status: Status
    reason: str = ""
    was_undone: bool = False
    """It made or began a repair during the run, and something else overwrote that."""


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def failed(assertion: Assertion, error: Exception) -> Outcome:
    reason = printable(cause_of(error))
    status: Status = "refused" if isinstance(error, Refusal) else "failed"
    return Outcome(assertion, status, reason, was_undone=isinstance(error, LostRace))


def unsettled(assertion: Assertion, fighting: Sequence[Assertion]) -> Outcome:
    rivals = [str(other) for other in fighting[: _RIVALS_NAMED_MAX + 1] if other is not assertion]
    reason = f"it fights with {' and '.join(rivals)}" if rivals else "its repair does not last"
    return Outcome(assertion, "unsettled", reason)


class State(NamedTuple):
    """What is at a path. The content of a link is its target; None means that it was not read."""

    kind: Kind
    access: Access
    content: bytes | None = None


class Change(NamedTuple):
    path: str
    before: State | None
    after: State | None

    def diff(self) -> Iterator[str]:
        before, after = _describe(self.before), _describe(self.after)
        if before != after:
            yield f"{self.path}: {before} -> {after}"
        old, new = _file_content(self.before), _file_content(self.after)
        if old != new and b"\0" in old + new:
            yield f"{self.path}: binary content differs"
        elif old != new:
            for line in unified_diff(_lines(old), _lines(new), self.path):
                yield line.removesuffix("\n")
                if not line.endswith("\n"):
                    yield "\\ No newline at end of file"


class Report(NamedTuple):
    outcomes: list[Outcome]
    """One for each assertion that applies to the host, in the order of the policies."""
    changes: list[Change]
    attributes: dict[str, Value | None]
    """Changes to the node's attributes, which the caller makes. None removes one."""
    repairs: list[str]
    """The repairs and `on_change` commands that ran, or in a dry run would."""
    passes: int

    def counts(self) -> dict[str, int]:
        """Whatever is neither kept nor repaired counts as failed."""
        statuses = [outcome.status for outcome in self.outcomes]
        repaired, kept = statuses.count("repaired"), statuses.count("kept")
        return {"repaired": repaired, "kept": kept, "failed": len(statuses) - repaired - kept}

    def without_attributes(self, reason: str) -> "Report":
        """As it stands if the caller could not make the changes to attributes."""
        outcomes = [
            Outcome(each.assertion, "failed", reason)
            if each.status == "repaired" and isinstance(each.assertion.operator, AttributeOperator)
            else each
            for each in self.outcomes
        ]
        return self._replace(outcomes=outcomes, attributes={})

    def diff(self) -> str:
        """All changes, with unified diffs of content. It is safe to print on a terminal."""
        lines = [line for change in self.changes for line in change.diff()]
        for name, value in self.attributes.items():
            lines.append(f"attribute {name}: {'absent' if value is None else repr(value)}")
        lines += [f"run: {command}" for command in self.repairs]
        return "".join("\t".join(map(printable, line.split("\t"))) + "\n" for line in lines)


def _describe(state: State | None) -> str:
    if state is None:
        return "absent"
    mode, uid, gid = state.access
    what = f"{state.kind}, mode {mode:04o}"
    if state.kind == "link":
        what = f"link to {(state.content or b'').decode(errors='backslashreplace')}"
    owners = [f"{role} {n}" for role, n in (("owner", uid), ("group", gid)) if n is not None]
    return ", ".join([what, *owners])


def _file_content(state: State | None) -> bytes:
    return (state.content or b"") if state and state.kind == "file" else b""


def _lines(content: bytes) -> list[str]:
    return split_lines(content.decode(errors="backslashreplace"))
