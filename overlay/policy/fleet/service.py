"""The node's policy service. It holds no private key, and changes nothing without a `Site`.

Every node passes on all genuine releases, whoever signed them. Until it has seen one, it sends
nothing, sets no timer and adds nothing to the tree's reports.
"""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from overlay.core.attributes import Attributes
from overlay.core.contact import Contact
from overlay.core.errors import InputError, NotFound, OverlayError
from overlay.core.operation import Operation
from overlay.core.wording import quote
from overlay.policy.fleet import turns
from overlay.policy.fleet.archive import Archive, Holdings
from overlay.policy.fleet.messages import HavePiece, HoldingReleases, OfferReleases, WantPiece
from overlay.policy.fleet.pieces import Pieces
from overlay.policy.fleet.register import Register
from overlay.policy.fleet.release import PIECE_BYTES, Key, Parcel, Release, digest_of, verify
from overlay.policy.fleet.settings import PolicySettings
from overlay.policy.fleet.site import Site
from overlay.policy.fleet.status import Census, Compliance, FleetStatus, Standing, fleet_status
from overlay.replication.anti_entropy import EDIT_TIMEOUT, AntiEntropy, Editing, SpotChecks
from overlay.tree.functions.answer import Answer
from overlay.tree.service import Tree

if TYPE_CHECKING:
    from overlay.policy.fleet.enforcer import Enforcer

_UNTRUSTED = Standing("refusing", "its settings do not list the signer")
_UNSTORED = Standing("failed", "it cannot store this version; check its disk, and see its log")
_WITHDRAWN = Standing("unmatched")


class Policies:
    def __init__(self, tree: Tree, attributes: Attributes, settings: PolicySettings) -> None:
        self._tree = tree
        self._attributes = attributes
        self._settings = settings
        membership = tree.membership
        self._runtime = membership.runtime
        self.register = Register(self._trusts)
        self._anti_entropy = AntiEntropy(
            membership, tree.vertices, self.register, OfferReleases, HoldingReleases
        )
        self._pieces = Pieces(membership.endpoint, self._others)
        self._site: Site | None = None
        self._archive: Archive | None = None
        self._enforcer: Enforcer | None = None
        self._counts: Compliance | None = None
        self._question = tree.offer(Compliance(self.standings, reasons=True))
        tree.offer_family(turns.TEXT, partial(turns.FirstTurn, self._trusts))
        self.register.on_change.append(self._on_releases)
        membership.endpoint.serve(WantPiece, self._on_want)
        membership.endpoint.serve(HavePiece, self._on_have)

    def attach(self, site: Site) -> None:
        """Give it a host, before the node starts. What that host has stored comes into force."""
        self._site = site
        self._archive = archive = Archive(self._runtime, site, self.register, self._pieces)
        archive.on_stored.append(self._on_stored)
        archive.on_failure.append(self._recount)
        self._pieces.on_whole.append(archive.save)
        archive.restore()

    @property
    def clock(self) -> int:
        """The fleet's, for a signer to stamp its next release with."""
        return self._tree.membership.endpoint.clock.now

    def releases(self) -> Operation[list[bytes]]:
        """The latest signed release of each policy, after catching up with a neighbour."""
        return Editing(self._anti_entropy, self.register.everything)

    def text(self, key: Key) -> str:
        """The latest text of a policy."""
        edition = self.register.held[key].release.edition if key in self.register.held else None
        if not edition or not all(digest in self._pieces.held for digest in edition.pieces):
            raise NotFound(f"this node does not have the text of {quote(key[1])}, or not yet")
        return edition.text(self._pieces.held[digest] for digest in edition.pieces)

    def first_turn(self, key: Key, where: str) -> Operation[Answer]:
        """Ask every host. The value is None if none trusts the signer."""
        return self._tree.echo(turns.first_turn_question(key, where))

    def publish(self, parcel: Parcel) -> Operation[Release]:
        """Start a release on its way: a text, another share, a rollback or a withdrawal.

        It fails if this host cannot store it. Raises Conflict if the host knows of a newer one.
        """
        release = verify(parcel.signed)
        held = self.register.held.get(release.key)
        given = (digest_of(piece) for piece in parcel.pieces if len(piece) <= PIECE_BYTES)
        known = {*given, *(held.release.pieces if held else ())}
        if release.edition and not known.issuperset(release.edition.pieces):
            raise InputError("the signed policy came without its text; publish the file again")
        self.register.add(parcel.signed)
        for piece in parcel.pieces:
            self._pieces.take(piece)
        publishing: Operation[Release] = Operation(self._runtime, EDIT_TIMEOUT)
        if self._archive:
            self._archive.save(partial(self._on_saved, publishing, release))
        else:
            publishing.finish(release)
        return publishing

    def status(self, timeout: int | None = None) -> Operation[FleetStatus]:
        """Ask every host now, by an echo."""
        asking = self._tree.echo(self._question, timeout)
        status: Operation[FleetStatus] = Operation(self._runtime, asking.timeout + 1)
        asking.when_done(partial(self._on_answer, status))
        return status

    def totals(self) -> FleetStatus | None:
        """The counts that came with the tree's standing totals. It asks nobody, and names none."""
        answer = self._counts and self._tree.answer(self._counts)
        return self._describe(answer, self._tree.fleet_size() or 0) if answer else None

    def standings(self) -> Mapping[bytes, Standing]:
        """This host's own, by signed release."""
        enforced = self._enforcer.standings if self._enforcer else {}
        standings = {}
        for signed, release in self.register.held.values():
            if release.edition is None:
                standings[signed] = _WITHDRAWN
            elif not self._trusts(release.signer):
                standings[signed] = _UNTRUSTED
            elif signed in enforced:
                standings[signed] = enforced[signed]
            elif self._is_storage_failing:
                standings[signed] = _UNSTORED
            if signed in standings and (lost := self.register.overridden.get(release.key)):
                standings[signed] = standings[signed]._replace(overridden=lost)
        return standings

    @property
    def _is_storage_failing(self) -> bool:
        return self._archive is not None and self._archive.is_failing

    def _trusts(self, signer: bytes) -> bool:
        return self._site is not None and self._site.grant(signer) is not None

    def _others(self) -> list[Contact]:
        """Half the time our neighbours, who most likely have a piece, and otherwise anyone."""
        if self._runtime.stream("policies").getrandbits(1):
            return self._anti_entropy.neighbours()
        return list(self._tree.membership.table.entries.values())

    def _on_want(self, asker: Contact, want: WantPiece) -> None:
        self._pieces.hand_over(asker, want.digest)

    def _on_have(self, _: Contact, have: HavePiece) -> None:
        self._pieces.take(have.piece)

    def _on_releases(self, _: list[bytes]) -> None:
        if self._counts is None:
            self._counts = Compliance(self.standings, reasons=False)
            self._tree.vertices.keep(self._counts)
            SpotChecks(self._anti_entropy, self.register)
        releases = [held.release for held in self.register.held.values()]
        self._pieces.keep_for(releases, self._anti_entropy.informant)
        self._recount()
        if self._archive:
            self._archive.save()

    def _on_saved(self, publishing: Operation[Release], release: Release) -> None:
        if self._is_storage_failing:
            message = (
                f"this node could not store version {release.version} of {quote(release.name)}; "
                "check its disk. Other hosts may have it already: see `overlay policy status`"
            )
            publishing.fail(OverlayError(message))
        else:
            publishing.finish(release)

    def _on_stored(self, holdings: Holdings) -> None:
        trusted = any(self._trusts(held.release.signer) for held in holdings.releases)
        if self._site and trusted and not self._enforcer:
            from overlay.policy.fleet.enforcer import Enforcer  # most nodes need no operators

            interval = self._settings.interval
            self._enforcer = Enforcer(self._runtime, self._attributes, self._site, interval)
            self._enforcer.on_change.append(self._recount)
        if self._enforcer:
            self._enforcer.take(holdings)

    def _recount(self) -> None:
        self._tree.vertices.resample(urgent=False)

    def _on_answer(self, status: Operation[FleetStatus], asking: Operation[Answer]) -> None:
        if asking.error:
            status.fail(asking.error)
        else:
            status.finish(self._describe(asking.result()))

    def _describe(self, answer: Answer, hosts: int = 0) -> FleetStatus:
        census: Census = answer.value
        held = self.register.held.values()
        return fleet_status(held, census, max(hosts, census.covered), answer.complete)
