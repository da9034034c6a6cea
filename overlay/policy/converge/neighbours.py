"""Settles a file so that its program, reading its other files too, heeds each edit.

An edit that it would not heed fails, and the file is settled again without it.
"""

import posixpath
from collections.abc import Callable, Mapping
from typing import NamedTuple

from overlay.policy.converge.settle import KEYS_BYTES_MAX, Content, Settled, settle
from overlay.policy.editing.effect import Effect
from overlay.policy.editing.keys import Keys
from overlay.policy.editing.sections import Section
from overlay.policy.model import KeyEdit, Layout, PathOperator, RecordEdit
from overlay.policy.report import State, cause_of
from overlay.policy.system import Failure, FileSystem, Kind


class Job(NamedTuple):
    before: State | None
    operators: list[PathOperator]
    settled: Settled

    @property
    def changes(self) -> bool:
        return self.settled.state != self.before


def is_linked(edit: KeyEdit | RecordEdit) -> bool:
    """Whether anything but the edited section can bear on it."""
    dialect = edit.syntax.dialect
    return bool(dialect and (dialect.includes or dialect.layers))


def _layout_of(edit: KeyEdit | RecordEdit) -> Layout:
    if isinstance(edit, KeyEdit):
        return edit.syntax
    assert edit.syntax.dialect
    return Layout(edit.syntax.dialect, edit.syntax.dialect.separator)


class Neighbours:
    """Files are only read, and of what they say only the names of sections are ever shown."""

    def __init__(self, files: FileSystem, locate: Callable[[str], tuple[str, Kind | None]]) -> None:
        self._files, self._locate = files, locate
        self._planned: Mapping[str, State | None] = {}
        self._parsed: dict[tuple[str, Layout], tuple[bytes, Keys]] = {}

    def heeded(self, jobs: dict[str, Job]) -> dict[str, Job]:
        """The jobs, by real path, without the edits that their programs would not heed.

        A change is judged against what the other files are about to become, so that two can give
        up a key in one pass. The next pass judges what came of it.
        """
        defeated: dict[str, dict[int, str]] = {path: {} for path in jobs}
        while changing := [path for path in jobs if jobs[path].changes]:
            planned = {path: jobs[path].settled.state for path in changing}
            found = {path: self._defeated(path, jobs[path], planned) for path in changing}
            if not (found := {path: reasons for path, reasons in found.items() if reasons}):
                break
            # One that only a plan defeats must wait, as that plan may itself fall now.
            anyway = {path: self._defeated(path, jobs[path], {}) for path in found}
            sure = {p: {n: r for n, r in found[p].items() if n in anyway[p]} for p in found}
            for path, reasons in (sure if any(sure.values()) else found).items():
                defeated[path] |= reasons
                before, operators, _ = jobs[path]
                jobs[path] = Job(before, operators, settle(before, operators, defeated[path]))
        for path, job in jobs.items():
            if not job.changes:
                failures = job.settled.failures | self._defeated(path, job, {})
                jobs[path] = job._replace(settled=job.settled._replace(failures=failures))
        return jobs

    def locate(self, path: str) -> tuple[str, Kind | None]:
        real, kind = self._locate(path)
        if real in self._planned:
            state = self._planned[real]
            return real, state.kind if state else None
        return real, kind

    def names(self, directory: str) -> list[str]:
        new = [name for parent, name in map(posixpath.split, self._planned) if parent == directory]
        return sorted({*self._files.names(directory), *new})

    def tree(self, path: str, layout: Layout) -> Section:
        state = self._planned.get(path)
        try:
            content = state.content if state else self._files.read(path, KEYS_BYTES_MAX + 1)
            return self._keys(path, Content(content or b""), layout).root
        except (Failure, OSError) as error:
            raise Failure(f"its program also reads {path}: {cause_of(error)}") from None

    def _keys(self, path: str, content: Content, layout: Layout) -> Keys:
        data, known = content.data(), self._parsed.get((path, layout))
        if not known or known[0] != data:
            known = self._parsed[path, layout] = data, content.keys(layout)
        return known[1]

    def _defeated(self, path: str, job: Job, planned: Mapping[str, State | None]) -> dict[int, str]:
        self._planned, settled = planned, job.settled
        views: dict[tuple[str, Layout], dict[int, KeyEdit | RecordEdit]] = {}
        for n, operator in enumerate(job.operators):
            is_made = n not in settled.failures and n not in settled.fighting
            if is_made and (edit := operator.edit) and is_linked(edit):
                views.setdefault((operator.path, _layout_of(edit)), {})[n] = edit
        found: dict[int, str] = {}
        for (written, layout), edits in views.items():
            try:
                data = settled.state.content if settled.state else None
                keys = self._keys(path, settled.content or Content(data or b""), layout)
                effect = Effect(written, keys, self)
            except (Failure, OSError) as error:
                found |= dict.fromkeys(edits, cause_of(error))
                continue
            for n, edit in edits.items():
                try:
                    effect.require(edit)
                except Failure as failure:
                    found[n] = str(failure)
        return found
