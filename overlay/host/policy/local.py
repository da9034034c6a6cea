"""Checks and applies policy files on this host, with the caller's own rights and with no node."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from overlay.core.attributes import Value
from overlay.core.errors import Conflict, InputError
from overlay.core.wording import quote
from overlay.files.textfile import read_text
from overlay.policy import POLICY_BYTES_MAX
from overlay.policy.consistency.check import conflicts, require_writable
from overlay.policy.model import AttributeOperator, Policy
from overlay.policy.reader import parse_policy
from overlay.policy.report import Report
from overlay.policy.system import Exit
from overlay.statedir import default_state_dir


def read_policies(files: Iterable[Path], rooted: bool = False) -> list[Policy]:
    """A path in a policy is relative to its file, unless it is for another root."""
    policies: dict[str, tuple[Path, Policy]] = {}
    for file in files:
        base = None if rooted else os.path.realpath(file.parent)
        policy = parse_policy(read_text(file, POLICY_BYTES_MAX), str(file), base)
        first, same = policies.setdefault(policy.name, (file, policy))
        if same.text != policy.text:
            raise InputError(f"{file}: {first} is called {quote(policy.name)} too; rename one")
    return [policy for _, policy in policies.values()]


def describe_conflicts(policies: Sequence[Policy]) -> list[dict[str, str]]:
    for policy in policies:
        require_writable(policy)
    return [
        {"first": str(each.first), "second": str(each.second), "reason": each.reason}
        for each in conflicts(policies)
    ]


def apply(
    policies: Sequence[Policy],
    attributes: Mapping[str, Value] | None = None,
    *,
    dry_run: bool = False,
    state_dir: Path | None = None,
    backup: bool = True,
    root: Path | None = None,
) -> Report:
    """Raises Conflict, and touches nothing, if assertions conflict.

    Changes to attributes are only reported, as it takes a node to keep them.
    """
    # Imported late, as a check needs none of them.
    from overlay.host.policy.backups import Backups
    from overlay.host.policy.disk import Disk
    from overlay.host.policy.journal import DiskJournal
    from overlay.policy.converge.passes import converge

    if found := conflicts(policies):
        raise Conflict(
            "\n  ".join(["nothing was changed, as assertions conflict:", *map(str, found)])
        )
    state_dir = state_dir or default_state_dir()
    backups = Backups(state_dir) if backup else None
    with closing(Disk(backups, root=root)) as disk:

        def run(words: Sequence[str], timeout_s: float, draft: str = "") -> Exit:
            from overlay.host.policy import commands  # most policies run nothing

            disk.forget_directories()
            return commands.run_program(commands.with_draft(words, draft), timeout_s)

        known = {"name": os.uname().nodename, **(attributes or {})}
        journal = DiskJournal(state_dir, root)
        return converge(policies, disk, known, run=run, journal=journal, dry_run=dry_run)


def uses_attributes(policy: Policy) -> bool:
    return bool(policy.where.names) or any(
        each.template or each.where or isinstance(each.operator, AttributeOperator)
        for each in policy.assertions
    )
