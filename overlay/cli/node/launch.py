"""`overlay launch`: a fleet on this host, or one node on each host of a list.

The launcher is slow to import, so this first tells other commands to wait for the fleet.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from overlay import statedir
from overlay.cli.common import json_option
from overlay.core.errors import InputError

FILE = click.Path(path_type=Path)


@click.command("launch")
@click.argument("count", metavar="[N]", type=click.IntRange(min=1), required=False)
@click.option(
    "--hosts",
    type=FILE,
    metavar="FILE",
    help="A host list, an MPI hostfile or an Ansible inventory.",
)
@click.option(
    "--hosts-format", type=click.Choice(["list", "mpi", "ansible"]), help="Default: as it looks."
)
@click.option(
    "--host-var", multiple=True, metavar="NAME", help="Ansible's variable, as an attribute."
)
@click.option("--list", "listing", is_flag=True, help="Only show the nodes on those hosts.")
@click.option("--stop", is_flag=True, help="Stop the nodes on those hosts.")
@click.option("--policies", is_flag=True, help="Let N nodes apply your policies, in folders.")
@click.option("--config", type=FILE, metavar="FILE", help="Settings for every node.")
@click.option("--attr", multiple=True, metavar="KEY=VALUE", help="An attribute of every node.")
@click.option("--key-file", type=FILE, metavar="FILE", help="Default: a key made on first use.")
@click.option("--state-dir", metavar="DIR", help="Where the nodes keep their state.")
@click.option("--ssh", "ssh_command", default="ssh", metavar="COMMAND", help="As in 'ssh -i KEY'.")
@click.option("--remote-command", metavar="COMMAND", help="What runs overlay on those hosts.")
@json_option
@click.option("--obey", is_flag=True, hidden=True)
def command(count: int | None, hosts: Path | None, obey: bool, **options: Any) -> None:
    """Run N nodes on this host until Ctrl-C, or start one on each host of a list over SSH."""
    with ExitStack() as announcement:
        if count and not hosts and options["state_dir"]:
            announcement.enter_context(statedir.announcing(Path(options["state_dir"])))
        from overlay.cli.node.launch_run import Options, launch_here, launch_on_hosts, obey_order

        given = Options(**options)
        if obey:
            obey_order()
        elif hosts and not count and not (given.listing and given.stop) and not given.policies:
            launch_on_hosts(hosts, given)
        elif count and not (hosts or given.listing or given.stop):
            launch_here(count, given, on_started=announcement.close)
        else:
            raise InputError(
                "give N [--policies], as in `overlay launch 5`, or --hosts FILE [--list | --stop]"
            )
