"""Writes a list of hosts for people, and for the programs that take one.

Hosts choose their own names and attributes, so nothing of theirs may act in the reading program.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import click

from overlay.cli.common import Output, table
from overlay.core.wording import quote

Host = dict[str, Any]

USUAL_COLUMNS = ("address", "cores", "memory_gib", "cpu_pct", "load1", "arch", "os")
_IP_ADDRESS = re.compile(r"[0-9.]+|[0-9a-f]*:[0-9a-f:.]+")
_HOST_NAME = re.compile(r"\w[\w.-]*")


def _ansible(hosts: list[Host]) -> bytes:
    """Attributes go under one variable, or a host could set `ansible_connection` for itself."""
    import yaml  # only this format pays for the import

    class Dumper(yaml.SafeDumper):
        def represent_text(self, text: str) -> yaml.Node:
            may_be_template = "{" in text or "#jinja2" in text
            return self.represent_scalar(
                "!unsafe" if may_be_template else "tag:yaml.org,2002:str", text
            )

    Dumper.add_representer(str, Dumper.represent_text)
    variables = {host["name"]: _variables(host["attributes"]) for host in hosts}
    return yaml.dump({"all": {"hosts": variables}}, Dumper=Dumper).encode()


def _variables(attributes: dict[str, Any]) -> dict[str, Any]:
    address = str(attributes.get("address"))
    reach = {"ansible_host": address} if _IP_ADDRESS.fullmatch(address) else {}
    return {**reach, "overlay": attributes}


def _glue(found: Any) -> bytes:
    from overlay.discovery.glue import to_glue  # only this format pays for the import

    return to_glue((host["attributes"] for host in found["hosts"]), found["complete"]).encode()


def _hostfile(line: str, hosts: list[Host]) -> Iterable[str]:
    for host in hosts:
        cores = host["attributes"].get("cores")
        slots = int(cores) if isinstance(cores, int | float) and cores >= 1 else 1
        yield line.format(name=host["name"], slots=slots)


_INVENTORIES: dict[str, Callable[[list[Host]], Iterable[str] | bytes]] = {
    "ansible": _ansible,
    "mpi": partial(_hostfile, "{name} slots={slots}"),
    "mpich": partial(_hostfile, "{name}:{slots}"),
}

format_option = click.option(
    "--format",
    "style",
    type=click.Choice(["table", "names", *_INVENTORIES, "glue"]),
    default="table",
    help="A table, plain names, an Ansible inventory (YAML), a hostfile for Open MPI or MPICH, "
    "or GLUE 1.2 (XML).",
)
columns_option = click.option(
    "--columns", metavar="A,B,...", help="The attributes that the table shows."
)


def list_hosts(found: Any, style: str, columns: str | None, asked: Sequence[str] = ()) -> Output:
    """The table shows the attributes that were `asked` about, and then the usual ones."""
    hosts: list[Host] = found["hosts"]
    if style == "names":
        return Output(found, (host["name"] for host in hosts))
    if style == "table":
        return Output(found, _table(hosts, _columns(hosts, columns, asked)))
    if style == "glue":
        return Output(found, _glue(found))
    fit = [host for host in hosts if _HOST_NAME.fullmatch(host["name"])]
    unfit = [quote(host["name"]) for host in hosts if not _HOST_NAME.fullmatch(host["name"])]
    failure = f"left out {', '.join(unfit)}: only host names are safe in this format; use --json"
    return Output(found, _INVENTORIES[style](fit), failure if unfit else None)


def _columns(hosts: list[Host], chosen: str | None, asked: Sequence[str]) -> list[str]:
    if chosen is not None:
        names = [name.strip().lower() for name in chosen.split(",")]
    else:
        known = {name for host in hosts for name in host["attributes"]}
        names = [name for name in (*asked, *USUAL_COLUMNS) if name in known]
    return list(dict.fromkeys(["name", *filter(None, names)]))


def _table(hosts: list[Host], columns: list[str]) -> Iterable[str]:
    rows = ([host["attributes"].get(column) for column in columns] for host in hosts)
    return table([column.upper() for column in columns], *rows)
