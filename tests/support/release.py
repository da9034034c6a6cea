"""The last release, taken from git's history: its code, and the examples in its manual."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.manual import blocks

COMMIT = "a2dd83d"
CHECKOUT = Path(__file__).parents[2]


def unpack(folder):
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def at_home(home, source):
    """What to put before a command, so that it runs in this home on the code in `source`."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return ["env", "-i", "--chdir", home, f"HOME={home}", f"PATH={path}", f"PYTHONPATH={source}"]


def examples(release, page, language):
    return [block.content for block in blocks(release / "docs" / page, [language])]


def example(release, page, language, words):
    """The one block of the page that holds these words."""
    (found,) = [text for text in examples(release, page, language) if words in text]
    return found
