"""What `overlay launch --hosts` runs on each host. Its whole order arrives on standard input."""

from pathlib import Path
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

from overlay import statedir
from overlay.core.errors import OverlayError
from overlay.launch.keys import install_keys
from overlay.launch.process import NodeProcess, Report

CONFIG_FILE = "launch.toml"

Action = Literal["start", "list", "stop"]


class Order(Struct):
    action: Action
    name: str
    directory: str | None
    """Holds a directory for each node, as hosts often share their homes."""
    arguments: list[str] = []
    keys: list[bytes] = []
    config: str | None = None


def obey(order: Order) -> Report:
    parent = Path(order.directory or statedir.default_state_dir()).expanduser().absolute()
    node = NodeProcess(order.name, parent / f"node-{quote(order.name, safe='')}")
    try:
        if order.action == "stop":
            node.stop()
        report = node.report()
        if order.action == "start" and report.state == "stopped":
            return _start(node, order)
        return report
    except (OverlayError, OSError) as error:
        return Report(order.name, "failed", str(node.directory), error=str(error))


def _start(node: NodeProcess, order: Order) -> Report:
    files = [f"--key-file={install_keys(node.directory, order.keys)}"]
    if order.config is not None:
        config = node.directory / CONFIG_FILE
        config.write_text(order.config, encoding="utf-8")
        files.append(f"--config={config}")
    node.spawn([*files, *order.arguments])
    return node.wait_until_listening()
