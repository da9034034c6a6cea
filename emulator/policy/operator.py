"""Plays a scenario's policy events. Every rank signs alike, as the key follows from the seed."""

from collections import Counter
from contextlib import suppress
from functools import partial

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from emulator.fleet import Fleet, Host
from emulator.playback.faults import choose
from emulator.playback.timeline import Timeline, evenly
from emulator.policy.judge import Judge
from emulator.policy.sites import Sites
from emulator.scenario import policies
from overlay.core.errors import Conflict, InputError
from overlay.expr import Expression
from overlay.policy.fleet.release import Edition, Parcel, Release, digest_of, turn_of, verify
from overlay.policy.fleet.signing import Signer
from overlay.policy.fleet.status import STATES
from overlay.policy.fleet.texts import signed_policy
from overlay.policy.model import Policy
from overlay.policy.system import Grant


class Operator:
    def __init__(self, terms: policies.PolicyTerms, fleet: Fleet, timeline: Timeline) -> None:
        self._terms = terms
        self._fleet = fleet
        self._timeline = timeline
        self._random = timeline.stream("policy")
        self._signer = Signer(Ed25519PrivateKey.from_private_bytes(self._random.randbytes(32)))
        self._grants = {self._signer.public_key: Grant(terms.paths)}
        files = {path: text.encode() for path, text in terms.files.items()}
        self._sites = Sites(fleet, self._trust, files)
        self._judge = Judge(fleet, self._sites)
        self._releases: dict[str, Release] = {}
        self._pieces: dict[bytes, bytes] = {}

    def begin(self, event: policies.PolicyEvent, priority: int) -> None:
        if isinstance(event, policies.Drift):
            self._drift(event, priority)
            return
        assert isinstance(event, policies.Signing)
        release = self._publish(event.sign(self._signer, self._first_turn))
        self._judge.open(event.name, self._fleet.live, partial(self._due, [release]))

    def event_figures(self, event: policies.PolicyEvent) -> dict[str, object]:
        unsettled = self._judge.unsettled(event.name) if isinstance(event, policies.Drift) else {}
        return self._judge.figures(event.name) | unsettled

    def figures(self) -> dict[str, object]:
        gravest = Counter(self._fleet.ask(self._fleet.live, _gravest_state).values())
        return {
            "compliant": self._judge.compliant(self._in_force),
            "reported": {state: gravest[state] for state in STATES},
        }

    def _publish(self, parcel: Parcel) -> Release:
        release = verify(parcel.signed)
        self._releases[release.name] = release
        self._pieces |= {digest_of(piece): piece for piece in parcel.pieces}
        if self._fleet.live and (origin := self._random.choice(self._fleet.live)).here:
            pieces = tuple(self._pieces[digest] for digest in release.pieces)
            with suppress(InputError, Conflict):  # the figures will show that nobody complied
                origin.node.policies.publish(Parcel(parcel.signed, pieces))
        return release

    def _first_turn(self, name: str, where: Expression | None) -> int | None:
        """A real operator asks the fleet for this."""
        if where is None:
            release = self._releases[name]
            assert release.edition
            where = self._policy(release, release.edition).where
        hosts = (host for host in self._fleet.live if self._trust(host))
        matching = (host for host in hosts if where.matches({**host.attributes, "name": host.name}))
        return min((turn_of(name, host.name) for host in matching), default=None)

    def _drift(self, event: policies.Drift, priority: int) -> None:
        hosts = choose(self._random, self._fleet.live, event.where, event.count, event.fraction)
        groups = [[host] for host in hosts] if event.over else [hosts]
        times = evenly(self._fleet.engine.now, event.over, len(groups))
        actions = (partial(self._tamper, event, group) for group in groups)
        self._timeline.follow(zip(times, actions, strict=True), priority)

    def _tamper(self, event: policies.Drift, hosts: list[Host]) -> None:
        for files in (self._sites[host].files for host in hosts if host.here):
            if event.content is not None:
                files.put(event.path, event.content.encode())
                continue
            for path in [each for each in files.states if each.startswith(f"{event.path}/")]:
                files.remove(path)
            files.remove(event.path)
        self._judge.open(event.name, [host for host in hosts if host.up], self._in_force)

    def _trust(self, host: Host) -> dict[bytes, Grant]:
        trusting = self._terms.where is None or self._terms.where.matches(host.attributes)
        return self._grants if trusting else {}

    def _in_force(self, host: Host) -> list[Policy]:
        return self._due(list(self._releases.values()), host)

    def _due(self, releases: list[Release], host: Host) -> list[Policy]:
        return [
            self._policy(release, edition)
            for release in releases
            if self._sites[host].grants
            and (edition := release.edition_for(host.node.attributes.own))
        ]

    def _policy(self, release: Release, edition: Edition) -> Policy:
        pieces = tuple(self._pieces[digest] for digest in edition.pieces)
        return signed_policy(release.key, edition, pieces)


def _gravest_state(host: Host) -> str | None:
    states = (standing.state for standing in host.node.policies.standings().values())
    return min(states, key=STATES.index, default=None)
