"""`overlay lock`: run a command while holding a lock."""

from math import inf
from typing import Any

import click

from overlay.cli.common import Output, client_command, read_seconds
from overlay.client import Client
from overlay.consensus.lease import TTL_S, LockHeld
from overlay.core.errors import OverlayError

WAIT_SLICE_S = 5
"""The node stops waiting for a command that was interrupted after this long at most."""


@click.command(epilog="Example: overlay lock nightly --timeout 1m -- ./backup.sh --full")
@click.argument("name")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--timeout",
    metavar="T",
    callback=read_seconds,
    help="Wait only this long for it; 0 tries once.",
)
@click.option(
    "--ttl",
    metavar="T",
    default=f"{TTL_S}s",
    show_default=True,
    callback=read_seconds,
    help="The lease: how long the lock outlasts a holder that dies.",
)
@client_command
def command(
    client: Client, name: str, words: tuple[str, ...], timeout: float | None, ttl: float
) -> Output:
    """Run COMMAND while holding the lock NAME, with a rising number in OVERLAY_FENCE.

    Exit as COMMAND does; with 1 if the time runs out; or with 3 if there is no quorum. COMMAND is
    stopped before the lease can lapse.
    """
    from overlay.cli.store.leased import clock_s, run_leased

    client.on_slow = lambda: None
    give_up_at = clock_s() + (inf if timeout is None else timeout)
    lease: Any = None
    while lease is None:
        asked_at = clock_s()
        wait_s = min(max(give_up_at - asked_at, 0), WAIT_SLICE_S)
        try:
            lease = client.call("POST", "locks", name, timeout=wait_s, ttl=ttl)
        except OverlayError as error:
            if error.code != LockHeld.code or clock_s() >= give_up_at:
                raise
    client.wait_s = 0
    token, fence = lease["token"], lease["fence"]
    status = run_leased(
        words,
        {"OVERLAY_FENCE": str(fence)},
        asked_at + lease["waited_s"],
        ttl,
        renew=lambda: client.call("PUT", "locks", name, token=token, ttl=ttl),
        release=lambda: client.call("DELETE", "locks", name, token=token),
    )
    return Output({"name": name, "fence": fence, "status": status}, exit_status=status)
