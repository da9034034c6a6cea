"""Strikes every failed host off the roster."""

from overlay.core.errors import InputError
from overlay.core.procedure import Steps, result_of
from overlay.dht.records import HOSTS
from overlay.dht.service import Dht
from overlay.roster.service import LISTED_MAX, Absences, Roster
from overlay.tree.service import Tree

DELETES_AT_ONCE = 32


def forget_failed(roster: Roster, dht: Dht, tree: Tree) -> Steps[list[str]]:
    """Gives their names."""
    forgotten: set[str] = set()
    while True:
        try:
            echo = tree.echo(roster.question)
        except InputError:  # with no tree to ask, no host is listed as missing either
            return []
        absences: Absences = (yield from result_of(echo)).value
        failed = (host.name for host in absences.listed if host.state == "failed")
        names = [name for name in failed if name not in forgotten]
        for start in range(0, len(names), DELETES_AT_ONCE):
            batch = names[start : start + DELETES_AT_ONCE]
            for deleting in [dht.delete(name, namespace=HOSTS) for name in batch]:
                yield from result_of(deleting)
        forgotten.update(names)
        if len(absences.listed) < LISTED_MAX or not names:
            return sorted(forgotten)
