"""From the variables of an Ansible inventory to the way to log in to each host.

Only variables that the user names become attributes: no list of names could tell every password.
"""

import re
import shlex
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.launch.ansible import ENCRYPTED
from overlay.launch.target import Address, ListedHost, Warn, add_host, is_secret, listed_host

NAMES_SHOWN_MAX = 5

_OVER_SSH = ("ssh", "smart", "paramiko", "paramiko_ssh")
_PASSWORDS = {"ansible_password", "ansible_ssh_pass", "ansible_ssh_password"}
# Options that run no command, so that reading an inventory is as safe as reading a host list.
_HARMLESS_OPTION = re.compile(
    r"""( -[Ji] | -o \s* (ProxyJump | Identit\w+ | StrictHostKeyChecking | UserKnownHostsFile
          | HostKey\w+ | Pubkey\w+ | Preferred\w+ | Control\w+ | ServerAlive\w+ | Connect\w+
          | Compression | ForwardAgent | LogLevel) [=\s] ) \s* (?!-) [\w.,:@/~%+\[\]-]+
        | -[46ACq]""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def inventory_hosts(
    path: Path, inventory: Mapping[str, ChainMap[str, object]], kept: Sequence[str], warn: Warn
) -> list[ListedHost]:
    layers = {id(layer): layer for variables in inventory.values() for layer in variables.maps}
    known = {name for layer in layers.values() for name in layer}
    for name in kept:
        if is_secret(name):
            raise InputError(f"--host-var: every member could read {quote(name)}; leave it out")
        if name not in known:
            raise InputError(f"{path}: no host has {quote(name)}; {suggest(name, sorted(known))}")
    hosts: dict[str, ListedHost] = {}
    for name, variables in inventory.items():
        try:
            add_host(hosts, _host(name, variables, kept))
        except ValueError as error:
            raise InputError(f"{path}: host {quote(name)}: {error}") from None
    if known & _PASSWORDS:
        warn(f"{path}: its passwords are not used; each host needs a login by key")
    others = sorted(each for each in known if not each.startswith("ansible_"))
    if not kept and (offered := [each for each in others if not is_secret(each)]):
        names = ", ".join(offered[:NAMES_SHOWN_MAX])
        warn(f"{path}: variables such as {names} become attributes only with --host-var NAME")
    return list(hosts.values())


def _host(name: str, variables: Mapping[str, object], kept: Sequence[str]) -> ListedHost:
    def login(setting: str) -> str | None:
        """The older spelling wins, as it does in Ansible."""
        older = _text(variables, f"ansible_ssh_{setting}")
        return older or _text(variables, f"ansible_{setting}")

    connection = _text(variables, "ansible_connection") or "ssh"
    if connection.rpartition(".")[2] not in _OVER_SSH:
        raise ValueError(
            f"its ansible_connection is {quote(connection)}, but launch needs SSH; leave it out"
        )
    address = Address.parse(login("host") or name).with_login(login("user"), login("port"))
    options = ["-i", key] if (key := login("private_key_file")) else []
    for variable in ("ansible_ssh_common_args", "ansible_ssh_extra_args"):
        options += _ssh_options(variable, _text(variables, variable) or "")
    keys = [(key, value) for key in kept if (value := _text(variables, key))]
    return listed_host(name, address, keys, options)


def _text(variables: Mapping[str, object], name: str) -> str | None:
    value = variables.get(name)
    if value is ENCRYPTED or (isinstance(value, str) and re.search(r"\{[{%]", value)):
        raise ValueError(f"{name} is a template or in a vault, which only Ansible reads")
    if not isinstance(value, str | int | float | None) or "\0" in str(value):
        raise ValueError(f"{name} must be a number or a text")
    return None if value is None else str(value)


def _ssh_options(variable: str, text: str) -> Iterator[str]:
    words = iter(shlex.split(text))
    for word in words:
        option = [word, next(words, "")] if word in ("-J", "-i", "-o") else [word]
        if not _HARMLESS_OPTION.fullmatch(" ".join(option)):
            raise ValueError(
                f"{variable} has an option that launch does not take from a file, such as "
                "ProxyCommand; move it to ~/.ssh/config"
            )
        yield from option
