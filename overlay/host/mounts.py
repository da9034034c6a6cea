"""The mounts that this process sees, from Linux's /proc/self/mountinfo."""

import os
import re
from pathlib import Path
from typing import NamedTuple

PROCESS = Path("/proc/self")


class Mount(NamedTuple):
    root: str
    """The directory of its file system that it shows."""
    point: str
    type: str
    options: list[str]
    """Those of the file system, not of this one mount."""


def read_mounts(process: Path = PROCESS) -> list[Mount]:
    """A later one covers an earlier one at the same point. Other systems give none."""
    try:
        lines = os.fsdecode((process / "mountinfo").read_bytes()).split("\n")
    except FileNotFoundError:
        return []
    rows = (line.split(" ") for line in lines if line)
    return [Mount(_unescape(r[3]), _unescape(r[4]), r[-3], r[-1].split(",")) for r in rows]


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)
