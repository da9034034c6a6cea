"""`overlay report`: draw the page of a run or a sweep from its folder."""

from pathlib import Path

import click

from emulator.report import write_report
from emulator.stored import RESULT
from emulator.sweep.files import DOCUMENT, write_sweep_report
from overlay.cli.common import point_to_report
from overlay.core.errors import InputError


@click.command()
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def command(folder: Path) -> None:
    """Draw DIR/report.html from what `run --out` or `sweep --out` left in DIR.

    Each run of a sweep or an experiment has such a folder too, under runs/.
    """
    if (folder / DOCUMENT).exists():
        point_to_report(write_sweep_report(folder), as_json=False)
    elif (folder / RESULT).exists():
        point_to_report(write_report(folder), as_json=False)
    else:
        fix = "give the folder of a run or a sweep that has ended"
        if (folder / "runs").is_dir():
            fix = "give the folder of one run under runs/, or let an interrupted sweep finish"
        raise InputError(f"{folder}: there is no {RESULT} and no {DOCUMENT}; {fix}")
