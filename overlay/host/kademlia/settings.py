"""The `kademlia` tables of a host's settings: one for each namespace in such a network."""

from collections.abc import Mapping

from msgspec import Struct

from overlay.core.errors import InputError
from overlay.core.wording import quote
from overlay.files.tomltext import BadKey
from overlay.handle.namespaces import check_name
from overlay.host.network.addresses import HostPort, is_wildcard, parse_host_port

KADEMLIA_PORT = 8468
NETWORKS_MAX = 64


class KademliaSettings(Struct, frozen=True, forbid_unknown_fields=True):
    bind: str
    """It has no default, as anybody who can reach it can read and write."""
    join: tuple[str, ...]

    @property
    def host_port(self) -> HostPort:
        return _parse("bind", self.bind)

    @property
    def seeds(self) -> list[HostPort]:
        return [_parse("join", each) for each in self.join]

    def __post_init__(self) -> None:
        _parse("bind", self.bind)
        if not self.join or any(is_wildcard(host) or not port for host, port in self.seeds):
            raise BadKey("join", 'name servers of the network, as in ["10.0.0.1:8468"]')


def check_networks(networks: Mapping[str, KademliaSettings]) -> None:
    if len(networks) > NETWORKS_MAX:
        raise BadKey("kademlia", f"give at most {NETWORKS_MAX} namespaces")
    owners: dict[HostPort, str] = {}
    for name, network in networks.items():
        try:
            check_name(name)
        except InputError as error:
            raise BadKey("kademlia", str(error)) from None
        for seed in network.seeds:
            if owners.setdefault(seed, name) != name:
                raise BadKey(
                    "kademlia",
                    f"{quote(owners[seed])} and {quote(name)} both join {seed}, so they would "
                    "share their keys; give each namespace a network of its own",
                )


def _parse(key: str, text: str) -> HostPort:
    try:
        return parse_host_port(text, KADEMLIA_PORT)
    except ValueError as error:
        raise BadKey(key, str(error)) from None
