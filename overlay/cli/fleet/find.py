"""`overlay find`: the hosts that match an expression, or that a JSDL document asks for."""

from base64 import b64encode
from typing import Any, BinaryIO

import click

from overlay.cli.common import Output, client_command, warn
from overlay.cli.fleet.listing import columns_option, format_option, list_hosts
from overlay.client import Client
from overlay.core.errors import InputError
from overlay.core.wording import printable


@click.command(context_settings={"allow_extra_args": True})
@click.argument("where", metavar="[EXPR]", required=False)
@click.option(
    "--jsdl",
    type=click.File("rb"),
    metavar="FILE",
    help="Find what a JSDL 1.0 job asks for, in place of EXPR. - is standard input.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="Stop at any N matches; with --order-by, keep the best N.",
)
@click.option(
    "--order-by",
    metavar="'ATTR [desc],...'",
    help="Lowest first, or highest with desc or a leading minus. It visits every match.",
)
@format_option
@columns_option
@client_command
def command(
    client: Client,
    where: str | None,
    jsdl: BinaryIO | None,
    limit: int | None,
    order_by: str | None,
    style: str,
    columns: str | None,
) -> Output:
    """Find the hosts that match EXPR, such as 'cores >= 32 and site == "nancy"'."""
    if click.get_current_context().args:
        raise InputError("EXPR is one argument; put it in single quotes, as in 'cores >= 8'")
    if jsdl and where is not None:
        raise InputError("give either EXPR or --jsdl, not both")
    if jsdl:
        found = _find_jsdl(client, jsdl, limit=limit, order_by=order_by)
    elif where is None and order_by is None:
        raise InputError("say what to find: an expression such as 'cores >= 8', or --jsdl FILE")
    else:
        found = client.call("GET", "hosts", where=where, limit=limit, order_by=order_by)
        if not found["hosts"] and found["complete"] and style == "table":
            warn("no host matches; `overlay attr list` shows this host's attributes")
    if order_by and found["hosts"]:
        first = found["asked"][0]
        if first not in found["hosts"][0]["attributes"]:
            warn(f"none of these hosts has {first} to be ordered by; check its spelling")
    output = list_hosts(found, style, columns, found["asked"])
    return output._replace(failure=found.get("unmet") or output.failure)


def _find_jsdl(client: Client, file: BinaryIO, **options: object) -> Any:
    # Only this option pays for the imports.
    from overlay.discovery.jsdl.document import DOCUMENT_BYTES_MAX
    from overlay.discovery.jsdl.resources import read_job

    document, source = file.read(DOCUMENT_BYTES_MAX + 1), printable(getattr(file, "name", "-"))
    read_job(document, source)  # a bad file is reported at once, node or no node
    encoded = b64encode(document).decode()
    found = client.call("POST", "hosts", "jsdl", base64=encoded, source=source, **options)
    for remark in found["ignored"]:
        warn(remark)
    if not found["hosts"]:
        warn(f"no host satisfies: {' and '.join([*found['checks'], found['where']])}")
    return found
