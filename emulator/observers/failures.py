"""Judges the verdicts of nodes: how soon they find a crash, and how often they are wrong."""

from emulator.fleet import Fleet, Host
from emulator.observers.distribution import Distribution
from emulator.observers.raw import RawFiles, as_text
from emulator.observers.reachability import STEADY, Reachability
from emulator.protocols.roles import Detector
from overlay.core.contact import BOOT, Contact
from overlay.core.runtime import SECOND


class FailureObserver:
    def __init__(self, fleet: Fleet, reachability: Reachability, raw: RawFiles) -> None:
        self._fleet = fleet
        self._reachability = reachability
        self._write = raw.table("false_failures.csv", "time_s", "accuser", "accused")
        self._count = 0
        self._hosts: dict[bytes, Host] = {}
        """By the boot that each runs now. A host's earlier boots did fail."""
        self._boots: dict[Host, bytes] = {}
        self._crashes: dict[bytes, int] = {}
        """When each boot was killed, until some node lists it as failed."""
        self._delays = Distribution()
        self._note_boot = fleet.channel(self._on_boot, everywhere=False)
        self._note_verdict = fleet.channel(self._on_verdict, everywhere=False)
        fleet.on_boot.append(self._watch)
        fleet.on_down.append(self._on_down)

    def figures(self) -> dict[str, object]:
        judged = any(host.player(Detector) for host in self._fleet.numbered if host.boots)
        return {
            "false_failures": self._count if judged else None,
            "detect_s": self._delays.spread(),
            "undetected": len(self._crashes) if judged else None,
        }

    def _watch(self, host: Host) -> None:
        self._note_boot(host, host.node.endpoint.me[BOOT])
        if detector := host.playing(Detector):
            detector.on_failed.append(lambda peer: self._note_verdict(host, peer))

    def _on_down(self, host: Host, up_since: int) -> None:
        if host.dead and not host.machine.running and host in self._boots:
            self._crashes[self._boots[host]] = self._fleet.engine.now

    def _on_boot(self, host: Host, boot: bytes) -> None:
        self._hosts.pop(self._boots.get(host, b""), None)
        self._hosts[boot], self._boots[host] = host, boot

    def _on_verdict(self, accuser: Host, peer: Contact) -> None:
        if peer[BOOT] in self._crashes:
            self._delays.add((self._fleet.engine.now - self._crashes.pop(peer[BOOT])) / SECOND)
        accused, since = self._hosts.get(peer[BOOT]), self._fleet.engine.now - STEADY
        if accused and accuser.up and self._reachability.steady(accuser, accused, since):
            self._count += 1
            self._write((self._fleet.now_s, as_text(accuser.name), as_text(accused.name)))
