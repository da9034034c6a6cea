"""The tables of a node's settings that name programs, beside `[policy.commands]`."""

from overlay.core.runtime import SECOND, Duration
from overlay.host.policy.settings import CommandSettings


class CheckSettings(CommandSettings, frozen=True):
    """Whoever may register a service on this host may have it run."""

    timeout: Duration = Duration(3 * SECOND)
