"""Counts the times that nodes give up on a healthy host: `membership.false_failures`."""

from emulator.fleet import Fleet, Host
from emulator.observers.raw import RawFiles, as_text
from emulator.observers.reachability import STEADY, Reachability
from overlay.core.contact import BOOT, Contact


class FailureObserver:
    def __init__(self, fleet: Fleet, reachability: Reachability, raw: RawFiles) -> None:
        self._fleet = fleet
        self._reachability = reachability
        self._write = raw.table("false_failures.csv", "time_s", "accuser", "accused")
        self._count = 0
        self._hosts: dict[bytes, Host] = {}
        """By the boot that each runs now. A host's earlier boots did fail."""
        self._boots: dict[Host, bytes] = {}
        self._note_boot = fleet.channel(self._on_boot, everywhere=False)
        self._note_verdict = fleet.channel(self._on_verdict, everywhere=False)
        fleet.on_boot.append(self._watch)

    def figures(self) -> dict[str, int]:
        return {"false_failures": self._count}

    def _watch(self, host: Host) -> None:
        self._note_boot(host, host.node.endpoint.me[BOOT])
        host.node.endpoint.on_failed.append(lambda peer: self._note_verdict(host, peer))

    def _on_boot(self, host: Host, boot: bytes) -> None:
        self._hosts.pop(self._boots.get(host, b""), None)
        self._hosts[boot], self._boots[host] = host, boot

    def _on_verdict(self, accuser: Host, peer: Contact) -> None:
        accused, since = self._hosts.get(peer[BOOT]), self._fleet.engine.now - STEADY
        if accused and accuser.up and self._reachability.steady(accuser, accused, since):
            self._count += 1
            self._write((self._fleet.now_s, as_text(accuser.name), as_text(accused.name)))
