"""The commands that go with a change: `validate` before it, and `on_change` after it.

They belong to the path, so they run whichever assertion changes it. A change is entered in the
journal before it is made, and stays there until each `on_change` has succeeded. So a command may
run twice if a crash comes between, but it is never lost.
"""

import shlex
from collections.abc import Callable, Iterator
from functools import cache, partial

from overlay.policy import TIMEOUT_S
from overlay.policy.converge.commands import describe, permitted
from overlay.policy.model import Assertion
from overlay.policy.report import Outcome, State, failed
from overlay.policy.system import Exit, Failure, FileSystem, Grant, Journal, Run

_Watcher = tuple[Assertion, Grant | None]


class Hooks:
    def __init__(self, files: FileSystem, run: Run | None, journal: Journal, dry_run: bool) -> None:
        self.ran: list[str] = []
        """The `on_change` commands that ran, or in a dry run would."""
        self._files, self._run, self._journal, self._dry_run = files, run, journal, dry_run
        self._watchers: dict[str, dict[int, _Watcher]] = {}
        self._changed: set[str] = set()

    def watch(self, path: str, assertion: Assertion, grant: Grant | None) -> None:
        """Raises Refusal if the host does not allow its hooks. Then nothing may change the path."""
        self._watchers.setdefault(path, {})[id(assertion)] = assertion, grant
        self._permit(assertion, grant)

    def around(
        self, change: Callable[[], None], path: str, before: State | None, after: State | None
    ) -> None:
        """Make the change, if the path's hooks let it."""
        if path not in self._watchers:
            change()
            return
        watchers = self._watchers[path].values()
        for assertion, grant in watchers:
            self._permit(assertion, grant)
        earlier: dict[tuple[str, str], list[str] | None] = {}
        if not self._dry_run:
            if after and after.kind == "file" and (not before or before.content != after.content):
                self._validate(path, after, {each.validate for each, _ in watchers} - {()})
            keys = [(each.policy, path) for each, _ in watchers if each.on_change]
            earlier = {key: self._journal.get(key) for key in keys}
        for key in earlier:
            self._journal[key] = []
        try:
            change()
        except (Failure, OSError):
            for key, done in earlier.items():
                if done is None:
                    del self._journal[key]
                else:
                    self._journal[key] = done
            raise
        self._changed.add(path)

    def run_pending(self) -> Iterator[Outcome]:
        """Run each command that is due once, however many paths it follows."""
        groups: dict[tuple[str, str], list[_Watcher]] = {}
        for path, watchers in self._watchers.items():
            for assertion, grant in watchers.values():
                if assertion.on_change:
                    groups.setdefault((assertion.policy, path), []).append((assertion, grant))
        attempt = cache(self._attempt)
        for key, group in sorted(groups.items(), key=lambda item: item[0][::-1]):
            try:
                yield from self._catch_up(key, group, attempt)
            except Failure as error:  # of the journal
                yield from (failed(assertion, error) for assertion, _ in group)

    def _catch_up(
        self,
        key: tuple[str, str],
        group: list[_Watcher],
        attempt: Callable[[tuple[str, ...]], Failure | None],
    ) -> Iterator[Outcome]:
        done = [] if key[1] in self._changed else self._journal.get(key)
        if done is None:
            return
        troubles: dict[str, Failure | None] = {}
        for assertion, grant in sorted(group, key=lambda pair: pair[0].on_change):
            if (command := shlex.join(assertion.on_change)) not in done:
                try:
                    self._permit(assertion, grant)
                    trouble = attempt(assertion.on_change)
                except Failure as refusal:
                    trouble = refusal
                troubles[command] = trouble
                yield failed(assertion, trouble) if trouble else Outcome(assertion, "repaired")
        if self._dry_run:
            return
        if not any(troubles.values()):
            del self._journal[key]
        elif succeeded := [command for command, trouble in troubles.items() if not trouble]:
            self._journal[key] = done + succeeded

    def _attempt(self, words: tuple[str, ...]) -> Failure | None:
        assert self._run
        self.ran.append(shlex.join(words))
        try:
            if not self._dry_run:
                _require_success("on_change", partial(self._run, words, TIMEOUT_S))
        except Failure as failure:
            return failure
        return None

    def _validate(self, path: str, state: State, commands: set[tuple[str, ...]]) -> None:
        if not commands:
            return
        assert self._run
        with self._files.drafted(path, state.content or b"", state.access) as draft:
            for words in sorted(commands):
                _require_success("validate", partial(self._run, words, TIMEOUT_S, draft))

    def _permit(self, assertion: Assertion, grant: Grant | None) -> None:
        permitted(self._run, grant, *filter(None, (assertion.validate, assertion.on_change)))


def _require_success(hook: str, command: Callable[[], Exit]) -> None:
    try:
        result = command()
    except OSError as error:
        raise Failure(f"`{hook}` failed: {error.strerror or error}") from None
    if result.status:
        raise Failure(f"`{hook}` {describe(result)}")
