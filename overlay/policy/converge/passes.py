"""Repeats passes over a host's assertions until one repairs nothing.

An operator whose precondition is unmet fails, and is tried again in the next pass. By the Maelstrom
theorem (Couch and Chiarini), n consistent operators are all satisfied within n passes, whatever
their order. One that still repairs after that, or time after time, is unsettled and is dropped.
"""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence

from overlay.core.attributes import Value
from overlay.policy.converge.commands import Commands
from overlay.policy.converge.hooks import Hooks
from overlay.policy.converge.memory import Draft
from overlay.policy.converge.paths import OnCommit, Paths, Task
from overlay.policy.converge.settle import REPAIRS_MAX
from overlay.policy.model import Assertion, AttributeOperator, CommandOperator, PathOperator, Policy
from overlay.policy.report import Outcome, Report, Status, failed, unsettled
from overlay.policy.system import Failure, FileSystem, Grant, Journal, Refusal, Run


def converge(
    policies: Sequence[Policy],
    files: FileSystem,
    attributes: Mapping[str, Value],
    *,
    run: Run | None = None,
    journal: Journal | None = None,
    grants: Mapping[str, Grant] | None = None,
    skip: Container[tuple[str, int]] = (),
    dry_run: bool = False,
    on_commit: OnCommit | None = None,
) -> Report:
    """Keep the policies on one host.

    `grants` says what each policy, by name, may do; with None, all may do anything. Assertions
    whose key is in `skip` are left out. A dry run runs probes, and changes nothing.
    """
    hooks = Hooks(files, run, {} if journal is None else journal, dry_run)
    paths = Paths(Draft(files) if dry_run else files, hooks, on_commit)
    commands = Commands(run, dry_run)
    return _Convergence(policies, paths, attributes, commands, grants, skip).report()


class _Convergence:
    def __init__(
        self,
        policies: Sequence[Policy],
        paths: Paths,
        attributes: Mapping[str, Value],
        commands: Commands,
        grants: Mapping[str, Grant] | None,
        skip: Container[tuple[str, int]],
    ) -> None:
        self._policies, self._paths, self._commands = policies, paths, commands
        self._grants, self._skip = grants, skip
        self._initial, self._attributes = attributes, dict(attributes)
        # By id, as two versions of a policy give their assertions the same keys.
        self._outcomes: dict[int, Outcome] = {}
        self._repairs = Counter[int]()
        self._dropped: set[int] = set()
        self._progress = 0

    def report(self) -> Report:
        everything = [assertion for policy in self._policies for assertion in policy.assertions]
        passes = 1
        while repaired := self._run_pass():
            beyond_bound = passes > len(everything)
            self._drop([a for a in repaired if beyond_bound or self._repairs[id(a)] > REPAIRS_MAX])
            if beyond_bound:
                break
            passes += 1
        for outcome in self._paths.hooks.run_pending():
            if self._outcomes[id(outcome.assertion)].status in ("kept", "repaired"):
                self._outcomes[id(outcome.assertion)] = outcome
        outcomes = [self._outcomes[id(a)] for a in everything if id(a) in self._outcomes]
        changes = [c for _, c in sorted(self._paths.changes.items()) if c.before != c.after]
        old, new = self._initial, self._attributes
        attributes = {
            n: new.get(n) for n in sorted({*old, *new}) if _differ(old.get(n), new.get(n))
        }
        ran = self._commands.repairs + self._paths.hooks.ran
        return Report(outcomes, changes, attributes, ran, passes)

    def _run_pass(self) -> list[Assertion]:
        """The assertions that repaired something."""
        repaired = []
        for outcome in self._invoke_all():
            identity = id(outcome.assertion)
            if outcome.status == "repaired":
                repaired.append(outcome.assertion)
                self._repairs[identity] += 1
                self._progress += 1
            if outcome.status != "kept" or identity not in self._outcomes:
                self._outcomes[identity] = outcome
            elif self._outcomes[identity].status != "repaired":
                status: Status = "repaired" if identity in self._repairs else "kept"
                self._outcomes[identity] = outcome._replace(status=status)
        return repaired

    def _drop(self, fighting: list[Assertion]) -> None:
        for assertion in fighting:
            self._dropped.add(id(assertion))
            self._outcomes[id(assertion)] = unsettled(assertion, fighting)._replace(was_undone=True)

    def _invoke_all(self) -> Iterator[Outcome]:
        tasks, commands = [], []
        claims: dict[str, list[tuple[Assertion, Value | None]]] = {}
        for assertion in self._applicable():
            operator = assertion.operator
            if isinstance(operator, PathOperator):
                tasks.append(Task(assertion, operator, self._grant(assertion)))
            elif isinstance(operator, AttributeOperator):
                value = operator.by_host.get(str(self._attributes.get("name")), operator.value)
                claims.setdefault(operator.name, []).append((assertion, value))
            else:
                commands.append((operator, assertion))
        progress = self._progress
        for name, claimed in claims.items():
            yield from self._keep_attribute(name, claimed)
        if self._progress > progress:
            return  # attributes choose and fill the rest, which waits until they are steady
        yield from self._paths.run_pass(tasks, self._attributes)
        for command, assertion in sorted(commands, key=lambda pair: pair[0]):
            yield self._keep_command(assertion, command)

    def _applicable(self) -> list[Assertion]:
        return [
            assertion
            for policy in self._policies
            if policy.where.matches(self._attributes)
            for assertion in policy.assertions
            if (not assertion.where or assertion.where.matches(self._attributes))
            and assertion.key not in self._skip
            and id(assertion) not in self._dropped
        ]

    def _grant(self, assertion: Assertion) -> Grant | None:
        if self._grants is None:
            return None
        return self._grants.get(assertion.policy, Grant(attributes=False))

    def _keep_attribute(
        self, name: str, claims: list[tuple[Assertion, Value | None]]
    ) -> Iterator[Outcome]:
        ready, values = [], []
        for assertion, value in claims:
            try:
                if (grant := self._grant(assertion)) and not grant.attributes:
                    raise Refusal("this host does not let the signer set attributes")
                self._paths.require(assertion.needs)
            except (Failure, OSError) as error:
                yield failed(assertion, error)
            else:
                ready.append(assertion)
                values.append(value)
        if len(set(values)) > 1:
            yield from (unsettled(assertion, ready) for assertion in ready)
        elif values and values[0] != self._attributes.get(name):
            if values[0] is None:
                del self._attributes[name]
            else:
                self._attributes[name] = values[0]
            yield from (Outcome(assertion, "repaired") for assertion in ready)
        else:
            yield from (Outcome(assertion, "kept") for assertion in ready)

    def _keep_command(self, assertion: Assertion, command: CommandOperator) -> Outcome:
        try:
            self._paths.require(assertion.needs)
            repaired = self._commands.keep(command, self._grant(assertion), self._progress)
        except (Failure, OSError) as error:
            return failed(assertion, error)
        finally:
            self._paths.forget()
        return Outcome(assertion, "repaired" if repaired else "kept")


def _differ(old: Value | None, new: Value | None) -> bool:
    return old is not new and old != new  # an untouched NaN is no change
