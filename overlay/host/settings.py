"""A real node's settings. A flag beats the environment, which beats the file.

Each top-level key that is not a table has a variable: `key_file` is `OVERLAY_KEY_FILE`, and a
list such as `OVERLAY_JOIN` is separated by commas.
"""

import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_origin

import msgspec
from msgspec import Struct, field, structs

from overlay.core.attributes import NAME_BYTES_MAX, Attributes, Value
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND, Duration
from overlay.core.wording import quote
from overlay.files.config import Document
from overlay.files.duration import decode_hook
from overlay.files.tomltext import BadKey
from overlay.host.attributes.settings import ExporterSettings, check_period
from overlay.host.kademlia.settings import KademliaSettings, check_networks
from overlay.host.network.addresses import HTTP_PORT, OVERLAY_PORT, is_wildcard, parse_host_port
from overlay.host.policy.settings import TrustSettings
from overlay.host.programs.settings import HANDLERS_MAX, CheckSettings, HandlerSettings
from overlay.settings import Settings
from overlay.statedir import default_state_dir
from overlay.tree.plan import Plan
from overlay.tree.settings import TreeSettings

JOIN_MAX = 1024
HTTP_OFF = "off"


class HostSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    name: str = field(default_factory=socket.gethostname)
    bind: str = f":{OVERLAY_PORT}"
    """With no host, every interface, over IPv4 and IPv6."""
    advertise: str | None = None
    """Where peers reach this node. With no port, the bound one."""
    join: tuple[str, ...] = ()
    mdns: bool = False
    key_file: Path | None = None
    state_dir: Path = field(default_factory=default_state_dir)
    http: str = f"127.0.0.1:{HTTP_PORT}"
    """Or "off"."""
    https: str | None = None
    """A second listener, with TLS: the only one on which `/v1` answers other hosts."""
    tls_cert: Path | None = None
    tls_key: Path | None = None
    dns: str | None = None
    """Where to answer for the zone `overlay.`, over UDP and TCP."""
    fsync: bool = True
    """Wait for the disk before acknowledging a write, so that it survives a power cut."""
    sensor_period: Duration = Duration(5 * SECOND)
    exporters: tuple[ExporterSettings, ...] = ()
    attributes: dict[str, Value] = {}
    kademlia: dict[str, KademliaSettings] = {}
    """The namespaces that this host may send, unsealed, to `kademlia` networks."""
    policy: TrustSettings = TrustSettings()
    """By default it trusts nobody, and so applies nothing."""
    checks: dict[str, CheckSettings] = {}
    """The commands with which this host's services may be checked."""
    handlers: tuple[HandlerSettings, ...] = ()
    overlay: Settings = Settings()

    @property
    def seeds(self) -> tuple[str, ...]:
        return self.join + self.overlay.tree.neighbours

    def __post_init__(self) -> None:
        if not (self.name.isprintable() and 0 < len(self.name.encode()) <= NAME_BYTES_MAX):
            raise BadKey("name", f"write 1 to {NAME_BYTES_MAX} bytes of printable text")
        if len(self.join) > JOIN_MAX:
            raise BadKey("join", f"give at most {JOIN_MAX} addresses; a few are enough")
        if len(self.handlers) > HANDLERS_MAX:
            raise BadKey(
                "handlers", f"give at most {HANDLERS_MAX}; one program can do several jobs"
            )
        check_period("sensor_period", self.sensor_period)
        check_address("bind", self.bind)
        if self.http != HTTP_OFF:
            check_address("http", self.http)
        if self.https is not None:
            check_address("https", self.https)
            if self.tls_cert is None or self.http == HTTP_OFF:
                raise BadKey("https", "this needs tls_cert and tls_key, and http left on")
        elif self.tls_cert or self.tls_key:
            raise BadKey("https", 'say where to serve TLS, as in https = "0.0.0.0:7402"')
        if self.dns is not None:
            check_address("dns", self.dns)
        if self.advertise is not None:
            check_address("advertise", self.advertise, of_one_host=True)
        for seed in self.join:
            check_address("join", seed, of_one_host=True)
        if self.mdns and self.overlay.tree.neighbours:
            raise BadKey("mdns", "this cannot be combined with overlay.tree.neighbours; remove one")
        check_networks(self.kademlia)
        _check_tree(self.overlay.tree)
        _refuse_emulators_keys(self.overlay)
        try:
            Attributes(self.name, self.attributes)
        except InputError as error:
            raise BadKey("attributes", str(error)) from None


def check_address(key: str, text: str, of_one_host: bool = False) -> None:
    try:
        host, port = parse_host_port(text)
    except ValueError as error:
        raise BadKey(key, str(error)) from None
    if of_one_host and (is_wildcard(host) or not port):
        raise BadKey(key, f"nothing can be sent to {quote(text)}; name one host and its port")


def _refuse_emulators_keys(overlay: Settings) -> None:
    if not overlay.builtin:
        raise BadKey("overlay.builtin", "only emulated nodes can be bare; remove it")
    for name, service in overlay.services.items():
        if service.selective:
            cause = "where, fraction and replaces are for scenarios; list only what this host runs"
            raise BadKey(f"overlay.services.{name}", cause)


def _check_tree(tree: TreeSettings) -> None:
    """What the emulator fills in, a real node must be told."""
    if tree.shape in ("chain", "kary") and not tree.members:
        raise BadKey("overlay.tree.members", 'list the hosts in order, as in ["n1", "n2", "n3"]')
    if tree.shape in ("gap", "star") and not tree.root_name:
        raise BadKey("overlay.tree.root", 'name the host at the root, as in root = "n1"')
    if len(tree.neighbours) > JOIN_MAX:
        raise BadKey("overlay.tree.neighbours", f"give at most {JOIN_MAX} addresses")
    for neighbour in tree.neighbours:
        check_address("overlay.tree.neighbours", neighbour, of_one_host=True)


def load_settings(
    config: Path | None, environment: Mapping[str, str], flags: Mapping[str, Any]
) -> HostSettings:
    """Merge the three sources. Attributes add up; any other value replaces the one below it."""
    settings = HostSettings()
    if config:
        settings = Document(config, readers={Plan: _read_plan}).convert(HostSettings)
    changes: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for each in structs.fields(HostSettings):
        variable = f"OVERLAY_{each.name.upper()}"
        if each.name in flags:
            changes[each.name] = flags[each.name]
            origins[each.name] = "--" + each.name.replace("attributes", "attr").replace("_", "-")
        elif text := environment.get(variable):
            changes[each.name] = _read_variable(variable, text, each.type)
            origins[each.name] = variable
    changes["attributes"] = {**settings.attributes, **changes.get("attributes", {})}
    try:
        return HostSettings(**{**structs.asdict(settings), **changes})
    except BadKey as error:
        raise InputError(f"{origins.get(error.key[0], error.key[0])}: {error}") from None


def settings_from_keywords(keywords: Mapping[str, Any]) -> HostSettings:
    """From Python values, in which a dict stands for a table."""
    try:
        return msgspec.convert(keywords, HostSettings, dec_hook=_decode_with_plans)
    except msgspec.ValidationError as error:
        raise InputError(f"bad settings: {error}") from None


def _read_variable(variable: str, text: str, annotation: Any) -> object:
    value = text.replace(",", " ").split() if get_origin(annotation) in (tuple, list) else text
    try:
        return msgspec.convert(value, annotation, strict=False, dec_hook=_decode_with_plans)
    except msgspec.ValidationError as error:
        raise InputError(f"{variable}: {error}; correct it, or use the settings file") from None


def _decode_with_plans(kind: type, value: object) -> object:
    return _read_plan(Path(str(value))) if kind is Plan else decode_hook(kind, value)


def _read_plan(path: Path) -> Plan:
    from overlay.loading.planfile import read_plan  # few fleets lay their tree out by hand

    return read_plan(path)
