"""A node on a real host: the node itself, with its socket, keys, state and background tasks."""

import logging
import socket
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import trio
from msgspec import structs

from overlay import __version__
from overlay.core.attributes import Value
from overlay.core.contact import Address, format_address
from overlay.core.errors import InputError, OverlayError, Unreachable
from overlay.core.operation import Operation
from overlay.directory.offers import stored_offers
from overlay.handle import Driver, Handle, KeySpace
from overlay.host.attributes.sources import Source, Sources
from overlay.host.keyring import KEYRING_FILE, create_keyring, load_keyring, save_keyring
from overlay.host.monitoring.lookups import LookupTimes
from overlay.host.monitoring.membership import MembershipNews
from overlay.host.monitoring.news import FleetNews
from overlay.host.monitoring.store_news import StoreNews
from overlay.host.monitoring.voters import VoterNews
from overlay.host.network.addresses import (
    parse_host_port,
    reach_of,
)
from overlay.host.network.delays import DelayMeter
from overlay.host.network.own_address import OwnAddress
from overlay.host.network.sealing import Sealer
from overlay.host.network.seeds import Seeds
from overlay.host.network.udp import UdpRuntime
from overlay.host.policy.site import HostSite
from overlay.host.settings import HostSettings
from overlay.host.state.database import State
from overlay.keys.holder import KeyHolder
from overlay.keys.ring import Keyring, fingerprint
from overlay.keys.service import Keys
from overlay.loading.plugins import load_services
from overlay.node import Node
from overlay.persistence.contacts import stored_contacts
from overlay.registry.records import Check, Offer, Service

RELOADABLE = ("attributes", "key_file")
STUCK_CHECK_S = 0.2

log = logging.getLogger(__name__)


class Agent(Driver):
    def __init__(
        self, settings: HostSettings, state: State, udp: socket.socket, address: Address
    ) -> None:
        super().__init__()
        services = load_services(settings.overlay.services)
        self.settings = settings
        self.state = state
        self.keyring_path = settings.state_dir / KEYRING_FILE
        self.made_key = self._make_key_if_first()
        ring = self._load_keys(settings)
        self.runtime = UdpRuntime(udp, Sealer(ring.keys, address))
        self.traffic = self.runtime.traffic
        state.loop = self.runtime
        try:
            node = Node(
                self.runtime, settings.name, address, settings.overlay, {}, (), services, state
            )
        except BaseException:  # from a service of the user's own
            self.runtime.close()
            raise
        self.local = node
        node.events.wall_clock = lambda: time.time_ns() // 1000
        self.runtime.receive = node.receive
        self.runtime.answers_at_source = node.membership.reachability.crossed_nat
        self.foreign: dict[str, KeySpace] = {}
        """By name, the namespaces that live in another network."""
        self.handle = Handle(self, self.foreign)
        save = partial(save_keyring, self.keyring_path)
        holder = KeyHolder(node.membership, ring, self.runtime.sealer, save)
        holder.on_change.append(_log_keys)
        self.runtime.on_other_key = holder.on_other_key
        self.keys = Keys(node, holder)
        self.seeds = Seeds(node, reach_of(udp), [parse_host_port(each) for each in settings.seeds])
        self.sources = Sources(node.attributes, state)
        self._adopt_address(address)
        self._own_address = OwnAddress(
            udp, settings.advertise, node.membership, self._adopt_address
        )
        self.joined = trio.Event()
        self.stopped = trio.Event()
        self.failure: OverlayError | None = None
        """Why the node stopped, if it did so of its own accord."""
        self._leaving: Operation[None] | None = None
        FleetNews(node.tree)
        self._store_news = StoreNews(self.runtime, node.dht)
        MembershipNews(node)
        self.voter_news = VoterNews(node.consensus)
        self.lookup_times = LookupTimes(node.endpoint)
        DelayMeter(node.endpoint)
        node.membership.on_joined.append(self.joined.set)
        node.membership.joining.name.on_lost.append(self.stop)

    @property
    def address(self) -> str:
        """What other nodes give to `--join`."""
        return format_address(self.runtime.address)

    async def node(self) -> Node:
        await trio.lowlevel.checkpoint()
        self.runtime.pump.run_overdue()  # a node that was paused must notice before it answers
        if self.stopped.is_set():
            raise Unreachable(f"{self.local.name} has stopped")
        return self.local

    def leave(self, node: Node) -> Operation[None]:
        if self._leaving is None:
            self._leaving = node.leave()
            self._leaving.when_done(lambda _: self.stop())
            self._store_news.follow_hand_over()
        return self._leaving

    async def shut_down(self) -> None:
        """Leave, but stop anyway if no host will take the records. The disk keeps them."""
        self.leave(self.local)
        hand_over = self.local.dht.hand_over()
        while not self.stopped.is_set() and not hand_over.is_stuck:
            with trio.move_on_after(STUCK_CHECK_S):
                await self.stopped.wait()
        self.stop()

    def save_offers(self, offers: Sequence[Offer]) -> None:
        stored_offers(self.state).save(list(offers))

    async def probe(self, check: Check, service: Service) -> str | None:
        from overlay.host.programs.checks import probe  # most nodes check nothing

        return await probe(check, service, self.settings.checks)

    def stop(self, failure: OverlayError | None = None) -> None:
        """Fall silent at once, as a crash would."""
        if not self.stopped.is_set():
            self.failure = failure
            self._store_news.log_what_is_left()
            self.runtime.close()
            self.stopped.set()
            self.abort()

    def reload(self, settings: HostSettings) -> None:
        """Take new attributes and keys, or raise and change nothing."""
        self.sources.replace(Source.SETTINGS, _attributes(settings))
        try:
            self.keys.holder.adopt(self._load_keys(settings))
        except OverlayError:
            self.sources.replace(Source.SETTINGS, _attributes(self.settings))
            raise
        self.settings = structs.replace(
            self.settings, **{name: getattr(settings, name) for name in RELOADABLE}
        )
        for name, value in structs.asdict(settings).items():
            if value != getattr(self.settings, name):
                log.warning("the new value of `%s` takes effect at the next start", name)

    def restore(self, nursery: trio.Nursery, config: Path | None) -> None:
        """Give the node its attributes, and the policies and services that its host has stored."""
        settings = self.settings
        self.sources.replace(Source.SETTINGS, _attributes(settings))
        self.nursery = nursery
        self.site = HostSite(settings, self.state, nursery, self.stopped, config)
        self.local.policies.attach(self.site)
        self.handle.services.resume(stored_offers(self.state).load() or ())

    def join(self) -> None:
        """Start the node, and the tasks that feed it. Call `restore` first."""
        settings, nursery = self.settings, self.nursery
        self.seeds.start(self.local.persistence.contacts.addresses, listening=settings.mdns)
        nursery.start_soon(self.seeds.run)
        nursery.start_soon(self._own_address.follow)
        nursery.start_soon(self.sources.follow, settings)

    def _adopt_address(self, address: Address) -> None:
        self.runtime.sealer.address = address
        self.sources.update(Source.SENSORS, {"address": parse_host_port(self.address).host})

    def _make_key_if_first(self) -> bool:
        if self.settings.key_file or self.keyring_path.exists():
            return False
        tree = self.settings.overlay.tree
        below_root = tree.neighbours and tree.root_name != self.settings.name
        if self.settings.join or stored_contacts(self.state).load() or below_root:
            raise InputError(
                f"joining a fleet takes its key; copy {KEYRING_FILE} from the state directory of "
                "one of its nodes, and name the copy with --key-file"
            )
        create_keyring(self.keyring_path)
        return True

    def _load_keys(self, settings: HostSettings) -> Keyring:
        return load_keyring(self.keyring_path, settings.key_file)


def _attributes(settings: HostSettings) -> Mapping[str, Value]:
    given = {name: value for name, value in settings.attributes.items() if name.lower() != "name"}
    return {"version": __version__, **given}


def _log_keys(ring: Keyring) -> None:
    used, *others = map(fingerprint, ring.keys)
    log.info("using key %s; also accepting %s", used, ", ".join(others) or "no other")
