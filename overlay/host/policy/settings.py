"""The `[policy]` table of a node's settings: whose policies it applies, and what they may do."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from overlay.core.errors import InputError
from overlay.core.runtime import SECOND, Duration
from overlay.core.wording import quote, suggest
from overlay.files.tomltext import BadKey
from overlay.host.policy.weak_keys import is_weak


class SignerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    key: str
    """The public key, as `overlay policy keygen` prints it."""
    paths: tuple[Path, ...] = ()
    """Each with all that is under it."""
    commands: tuple[str, ...] = ()
    attributes: bool = False

    def __post_init__(self) -> None:
        # The value is never quoted, as it may be a private key that was pasted by mistake.
        if not re.fullmatch(r"[0-9a-fA-F]{64}", self.key):
            raise BadKey("key", "write the 64 hex digits that `overlay policy keygen` prints")
        if is_weak(bytes.fromhex(self.key)):
            cause = "anyone can sign for this key; make your own with `overlay policy keygen`"
            raise BadKey("key", cause)
        for path in self.paths:
            if {"*", "\0"}.intersection(str(path)) or ".." in path.parts:
                cause = "name a file or a whole directory, with no `*` or `..`"
                raise BadKey("paths", f"{quote(str(path))}: {cause}")


def check_program(run: Sequence[str], timeout: int) -> None:
    if not run or not run[0].startswith("/"):
        raise BadKey("run", 'start with a full path, as in run = ["/usr/bin/systemctl"]')
    if not timeout:
        raise BadKey("timeout", 'give it some time, as in "60s"')


class CommandSettings(Struct, frozen=True, forbid_unknown_fields=True):
    run: tuple[str, ...]
    """The program and its first arguments. A policy's own arguments follow them."""
    arguments: str = r"[^-].*"
    """A regular expression that each of a policy's arguments must match: by default, no option."""
    timeout: Duration = Duration(300 * SECOND)
    """The longest that it may run, whatever a policy asks for."""

    def __post_init__(self) -> None:
        check_program(self.run, self.timeout)
        try:
            re.compile(self.arguments)
        except re.error as error:
            raise BadKey("arguments", f"not a regular expression: {error}") from None

    def refusal(self, table: str, arguments: Sequence[str]) -> str | None:
        """Why it may not take these arguments, if so. `table` is its place in the settings."""
        for argument in arguments:
            if not re.fullmatch(self.arguments, argument):
                return (
                    f"the host does not let {table.rpartition('.')[2]} take {quote(argument)}; "
                    f"see {table}.arguments in its settings"
                )
        return None


class TrustSettings(Struct, frozen=True, forbid_unknown_fields=True):
    signers: dict[str, SignerSettings] = {}
    commands: dict[str, CommandSettings] = {}
    root: Path | None = None
    """A directory that stands in for `/`, in policies and in the signers' paths."""

    def __post_init__(self) -> None:
        names: dict[str, str] = {}
        for name, signer in self.signers.items():
            if (first := names.setdefault(signer.key.lower(), name)) != name:
                raise BadKey(f"signers.{name}.key", f"{quote(first)} has this key; merge the two")
            for command in signer.commands:
                if command not in self.commands:
                    cause = f"{quote(command)} is not defined under [policy.commands]"
                    hint = suggest(command, self.commands)
                    raise BadKey(f"signers.{name}.commands", f"{cause}; {hint}")


def sandbox_trust(key: str, root: Path) -> TrustSettings:
    """For trying policies: one signer, who may set attributes and do anything under `root`."""
    try:
        signer = SignerSettings(key, (Path("/"),), attributes=True)
    except BadKey as error:
        raise InputError(f"--sandbox: {error}") from None
    return TrustSettings({"sandbox": signer}, root=root)
