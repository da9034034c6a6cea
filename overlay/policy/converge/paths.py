"""Carries the operators on files, directories and links to a file system.

Links are followed here, one name at a time, and a grant is judged on the real path that results.
The granted paths are taken as written, so that no link, old or new, can widen them.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from overlay.core.attributes import Value
from overlay.core.wording import quote
from overlay.policy import FILE_BYTES_MAX, LINKS_MAX
from overlay.policy.converge.hooks import Hooks
from overlay.policy.converge.neighbours import Job, Neighbours, is_linked
from overlay.policy.converge.settle import DEFAULT_MODES, Settled, settle
from overlay.policy.model import Assertion, PathOperator
from overlay.policy.report import Change, Outcome, State, failed, unsettled
from overlay.policy.system import Access, Failure, FileStatus, FileSystem, Grant, Kind, Refusal
from overlay.policy.templates import fill

OnCommit = Callable[[Change, Mapping[str, Sequence[Assertion]]], object]
"""Told of each change once it is made, with the assertions on its path of each policy behind it."""


class Task(NamedTuple):
    assertion: Assertion
    operator: PathOperator
    grant: Grant | None


class _Real(NamedTuple):
    path: str
    through: list[FileStatus]
    """The links that were followed."""


class _Missing(Failure):
    def __init__(self, path: str, real: str) -> None:
        super().__init__(f"it needs {path}, which does not exist")
        self.real = real


class Paths:
    def __init__(self, files: FileSystem, hooks: Hooks, on_commit: OnCommit | None = None) -> None:
        self.hooks = hooks
        self.changes: dict[str, Change] = {}
        self._files = files
        self._on_commit = on_commit
        self._entries: dict[str, FileStatus | None] = {}
        self._resolved: dict[tuple[str, bool], _Real] = {}
        self._neighbours = Neighbours(files, self._look)
        self._settled: dict[str, Job] = {}
        """States that are known to satisfy operators, which spares the next pass their parsing."""

    def forget(self) -> None:
        """Something else may have changed the file system."""
        self._entries.clear()
        self._resolved.clear()

    def require(self, needs: Sequence[str]) -> None:
        for path in needs:
            if not self._inspect(real := self._resolve(path).path):
                raise _Missing(path, real)

    def run_pass(self, tasks: list[Task], attributes: Mapping[str, Value]) -> Iterator[Outcome]:
        """Links and directories go first, from the top, as they decide where other paths lead."""
        shaping = {task.operator.path for task in tasks if task.operator.kind != "file"}
        waves: dict[float, list[Task]] = {}
        for task in tasks:
            path = task.operator.path
            waves.setdefault(path.count("/") if path in shaping else float("inf"), []).append(task)
        for _, wave in sorted(waves.items()):
            yield from self._run_wave(wave, attributes)

    def _run_wave(self, wave: list[Task], attributes: Mapping[str, Value]) -> Iterator[Outcome]:
        """A task that needs a path of this wave is tried again as soon as that has been kept."""
        waiting: dict[str, list[int]] = {}
        visited: set[str] = set()
        ready: Sequence[int] = range(len(wave))
        while ready:
            groups: dict[str, list[Task]] = {}
            linked: set[str] = set()
            for index in ready:
                task = wave[index]
                try:
                    path = self._locate(task)
                    if path in visited:
                        continue  # a path's tasks are settled together, so it waits for a pass
                    if task.assertion.validate or task.assertion.on_change:
                        self.hooks.watch(path, task.assertion, task.grant)
                    groups.setdefault(path, []).append(self._prepare(task, attributes))
                    if task.operator.edit and is_linked(task.operator.edit):
                        linked.add(path)
                except (Failure, OSError) as error:
                    if isinstance(error, _Missing):
                        waiting.setdefault(error.real, []).append(index)
                    yield failed(task.assertion, error)
            # Edits that other files bear on come last, to be judged against what those have become.
            for path in sorted(groups.keys() - linked):
                yield from self._keep(path, groups[path])
            yield from self._keep_linked({path: groups[path] for path in sorted(linked)})
            visited.update(groups)
            ready = sorted(index for path in groups for index in waiting.pop(path, ()))

    def _locate(self, task: Task) -> str:
        operator = task.operator
        follow_last = not operator.absent and operator.kind != "link"
        path, links = self._resolve(operator.path, follow_last)
        if task.grant:
            _permit(task.grant, path)
            if operator.kind == "link" and operator.content:
                target = posixpath.join(posixpath.dirname(path), operator.content)
                _permit(task.grant, self._resolve(target).path)
            if operator.is_directory:
                _permit(task.grant, next(iter(self._missing_parents(path)), path))
        for link in links:
            self._trust(link, path)
        self.require(task.assertion.needs)
        return path

    def _trust(self, link: FileStatus, path: str) -> None:
        """A user's link leads only to that user's files, or it could steer root to any file."""
        if not link.access.uid:
            return
        entry = self._inspect(path) or self._inspect(self._nearest_parent(path))
        if entry and entry.access.uid not in (None, link.access.uid):
            raise Failure(
                f"a link of user {link.access.uid} leads to {path}, which is another's; "
                "use the real path"
            )

    def _prepare(self, task: Task, attributes: Mapping[str, Value]) -> Task:
        operator = fill(task.operator, attributes) if task.assertion.template else task.operator
        if isinstance(name := operator.owner, str):
            operator = operator._replace(owner=_known(self._files.user_id(name), "user", name))
        if isinstance(name := operator.group, str):
            operator = operator._replace(group=_known(self._files.group_id(name), "group", name))
        return task if operator is task.operator else task._replace(operator=operator)

    def _keep(self, path: str, tasks: list[Task]) -> Iterable[Outcome]:
        try:
            job = self._settle(path, tasks)
        except (Failure, OSError) as error:
            return [failed(task.assertion, error) for task in tasks]
        return self._carry_out(path, tasks, job)

    def _keep_linked(self, groups: dict[str, list[Task]]) -> Iterator[Outcome]:
        jobs = {}
        for path, tasks in groups.items():
            try:
                jobs[path] = self._settle(path, tasks)
            except (Failure, OSError) as error:
                yield from (failed(task.assertion, error) for task in tasks)
        for path, job in self._neighbours.heeded(jobs).items():
            yield from self._carry_out(path, groups[path], job)

    def _settle(self, path: str, tasks: list[Task]) -> Job:
        operators = [task.operator for task in tasks]
        before = self._read(path, operators)
        known = self._settled.get(path)
        if known and (known.before, known.operators) == (before, operators):
            return known
        settled = settle(before, operators)
        if settled.repaired and not settled.failures and not settled.fighting:
            self._settled[path] = Job(settled.state, operators, Settled(settled.state))
        return Job(before, operators, settled)

    def _carry_out(self, path: str, tasks: list[Task], job: Job) -> Iterator[Outcome]:
        before, operators, settled = job
        failures: dict[int, Exception] = {n: Failure(why) for n, why in settled.failures.items()}
        if settled.state != before:
            try:
                self._commit(path, before, settled.state, _authors(tasks, settled.repaired))
            except (Failure, OSError) as error:
                owning = {n for n in settled.repaired if operators[n].sets_owners}
                if isinstance(error, PermissionError) and owning and owning != settled.repaired:
                    # Giving a file away takes a right that the other repairs do not need.
                    yield from (failed(tasks[n].assertion, error) for n in sorted(owning))
                    rest = [task for n, task in enumerate(tasks) if n not in owning]
                    yield from self._keep_linked({path: rest})
                    return
                # With no file, those that found their work done by another are unmet too.
                unmet = [n for n, op in enumerate(operators) if not before and op.requires_presence]
                failures |= dict.fromkeys([*settled.repaired, *unmet], error)
        rivals = [tasks[n].assertion for n in sorted(settled.fighting)] if settled.fighting else []
        for index, task in enumerate(tasks):
            if index in settled.fighting:
                yield unsettled(task.assertion, rivals)
            elif index in failures:
                yield failed(task.assertion, failures[index])
            else:
                yield Outcome(task.assertion, "repaired" if index in settled.repaired else "kept")

    def _look(self, path: str) -> tuple[str, Kind | None]:
        entry = self._inspect(real := self._resolve(path).path)
        return real, entry.kind if entry else None

    def _read(self, path: str, operators: list[PathOperator]) -> State | None:
        entry, content = self._inspect(path), None
        if not entry:
            return None
        if entry.kind == "link":
            content = self._files.read_link(path).encode(errors="surrogateescape")
        elif entry.kind == "file" and any(op.edit or op.content is not None for op in operators):
            content = self._files.read(path, FILE_BYTES_MAX + 1)
            if len(content) > FILE_BYTES_MAX:
                raise Failure(f"it is larger than the limit of {FILE_BYTES_MAX >> 20} MiB")
        return State(entry.kind, entry.access, content)

    def _commit(
        self,
        path: str,
        before: State | None,
        after: State | None,
        by: Mapping[str, list[Assertion]],
    ) -> None:
        if not before and after:
            self._provide_parent(path, by, make=after.kind == "directory")
        self.hooks.around(partial(self._change, path, before, after), path, before, after)
        if self._on_commit:
            self._on_commit(Change(path, before, after), by)
        first = self.changes.get(path)
        self.changes[path] = Change(path, first.before if first else before, after)
        self._entries.pop(path, None)
        if any(state and state.kind == "link" for state in (before, after)):
            self._resolved.clear()

    def _change(self, path: str, before: State | None, after: State | None) -> None:
        if not after:
            if before and before.kind == "directory" and self._files.names(path):
                raise Failure("the directory is not empty; assert the absence of its entries too")
            self._files.remove(path)
        elif after.kind == "link":
            target = (after.content or b"").decode(errors="surrogateescape")
            self._files.make_link(path, target, after.access)
        elif before and (before.kind, before.content) == (after.kind, after.content):
            self._files.set_access(path, after.access)
        elif after.kind == "directory":
            self._files.make_directory(path, after.access)
        else:
            self._files.write(path, after.content or b"", after.access)

    def _provide_parent(self, path: str, by: Mapping[str, list[Assertion]], make: bool) -> None:
        missing = self._missing_parents(path)
        base = self._nearest_parent(path)
        entry = self._inspect(base)
        if entry and entry.kind != "directory":
            raise Failure(f"{base} is a {entry.kind}, not a directory")
        if missing and not make:
            raise Failure(f"{missing[-1]} does not exist; assert it with `directory`")
        for parent in missing:
            self._commit(parent, None, State("directory", Access(DEFAULT_MODES["directory"])), by)

    def _nearest_parent(self, path: str) -> str:
        return posixpath.dirname(next(iter(self._missing_parents(path)), path))

    def _missing_parents(self, path: str) -> list[str]:
        """The outermost comes first."""
        missing: list[str] = []
        while (path := posixpath.dirname(path)) != "/" and not self._inspect(path):
            missing.insert(0, path)
        return missing

    def _resolve(self, path: str, follow_last: bool = True) -> _Real:
        if (path, follow_last) in self._resolved:
            return self._resolved[path, follow_last]
        real, pending = "", path.split("/")[::-1]
        links: list[FileStatus] = []
        while pending:
            name = pending.pop()
            if name == "..":
                real = real.rpartition("/")[0]
            elif name not in ("", "."):
                parent, real = real, f"{real}/{name}"
                entry = self._inspect(real) if pending or follow_last else None
                if entry and entry.kind == "link":
                    links.append(entry)
                    if len(links) > LINKS_MAX:
                        raise Failure(f"{path} leads through more than {LINKS_MAX} links")
                    target = self._files.read_link(real)
                    pending += target.split("/")[::-1]
                    real = "" if target.startswith("/") else parent
        self._resolved[path, follow_last] = resolved = _Real(real or "/", links)
        return resolved

    def _inspect(self, path: str) -> FileStatus | None:
        if path not in self._entries:
            try:
                self._entries[path] = self._files.inspect(path)
            except NotADirectoryError:
                self._entries[path] = None
        return self._entries[path]


def _authors(tasks: list[Task], repaired: Iterable[int]) -> dict[str, list[Assertion]]:
    policies = {tasks[index].assertion.policy for index in repaired}
    return {name: [t.assertion for t in tasks if t.assertion.policy == name] for name in policies}


def _permit(grant: Grant, path: str) -> None:
    if not grant.covers(path):
        raise Refusal(f"{path} is outside the paths that this host lets the signer touch")


def _known(number: int | None, role: str, name: str) -> int:
    if number is None:
        raise Failure(f"this host has no {role} {quote(name)}")
    return number
