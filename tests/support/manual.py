"""Follow a page of the manual as a reader would, on three hosts that are network namespaces.

    python -m tests.support.manual VENV/bin PAGE...

The pages say what runs where, so nothing is tested that the reader cannot see:

- An `sh` block runs once, and must succeed. A line such as `# On host1 and host2` names the hosts
  for the lines below it. A block of `make` commands belongs to the checkout, and to .ci/run.
- In a `console` block, `host1$ COMMAND` is asked again until it succeeds and prints the lines below
  it, where `...` stands for any text.
- A guide that links to the tutorial's "Start a fleet" begins with the steps of that section.

Each host has its own name, address and empty home. Only `scp` is not real: it copies between homes.
"""

import doctest
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.namespaces import open_network

ADDRESSES = {"host1": "10.0.0.1", "host2": "10.0.0.2", "host3": "10.0.0.3"}
COMMAND_S_MAX = 600
ANSWER_S_MAX = 180  # repairs come at random, and one in 65 million takes longer
RETRY_S = 2
FLEET_LINK = "(../tutorial.md#3-start-a-fleet)"
FLEET_SECTION = r"(?ms)^## 3\. Start a fleet$.*?(?=^## )"

_PRELUDE = """
hostname "$(basename "$HOME")"
mount --bind "$HOME/../hosts" /etc/hosts
cd
scp() { local host=${!#}; cp "${@:1:$#-1}" "$HOME/../${host%:}/"; }
"""


class Step(NamedTuple):
    host: str
    commands: str
    prints: str | None = None


def blocks(page, languages):
    text = page.read_text("utf-8")
    if FLEET_LINK in text:
        tutorial = (page.parent.parent / "tutorial.md").read_text("utf-8")
        text = re.search(FLEET_SECTION, tutorial)[0] + text
    tokens = MarkdownIt().parse(text)
    return [each for each in tokens if each.type == "fence" and each.info in languages]


def steps(page):
    for block in blocks(page, ("sh", "console")):
        if block.info == "console":
            for (host, command), prints in _parts(r"(host\d)\$ (.+)", block.content):
                yield Step(host, command, prints)
        elif not all(line.startswith("make ") for line in block.content.splitlines()):
            for (hosts,), commands in _parts(r"# On (host\d.*)", block.content):
                yield from (Step(host, commands) for host in re.findall(r"host\d", hosts))


def _parts(heading, text):
    """Each heading's groups, with the lines below it."""
    found = list(re.finditer(f"(?m)^{heading}\n", text))
    assert found and found[0].start() == 0, f"this block does not say where it runs:\n{text}"
    ends = [each.start() for each in found[1:]] + [len(text)]
    return [(each.groups(), text[each.end() : end]) for each, end in zip(found, ends, strict=True)]


class Reader:
    def __init__(self, network, programs):
        self.folder = network.folder
        self.path = f"{programs}:/usr/local/bin:/usr/bin:/bin"
        self.hosts = {name: network.host(name, f"{at}/24") for name, at in ADDRESSES.items()}
        known = {"localhost": "127.0.0.1", **ADDRESSES}
        (self.folder / "hosts").write_text("".join(f"{at} {name}\n" for name, at in known.items()))
        for name in ADDRESSES:
            (self.folder / name).mkdir()
        self.shells = 0

    def take(self, step):
        print(f"{step.host}$ {step.commands.strip()}", flush=True)
        deadline = time.monotonic() + ANSWER_S_MAX
        while True:
            status, output = self._shell(step)
            if status == 0 and (step.prints is None or _agree(step.prints, output)):
                print(output, flush=True)
                return
            if step.prints is None or time.monotonic() > deadline:
                sys.exit(
                    f"{output}\nThat is not what the page says (status {status}).{self._logs()}"
                )
            time.sleep(RETRY_S)

    def _shell(self, step):
        """Output goes to a file, since a job in the background would hold a pipe open."""
        self.shells += 1
        log = self.folder / f"shell-{self.shells}.log"
        shell = self.hosts[step.host].spawn(
            *("env", "-i", f"HOME={self.folder / step.host}", f"PATH={self.path}", "LANG=C.UTF-8"),
            *("unshare", "--uts", "--mount", "bash", "-euo", "pipefail"),
            *("-c", _PRELUDE + step.commands),
            log=log,
        )
        try:
            return shell.wait(COMMAND_S_MAX), log.read_text("utf-8")
        except subprocess.TimeoutExpired:
            sys.exit(f"{log.read_text('utf-8')}\nThat did not end.")

    def _logs(self):
        logs = sorted(self.folder.glob("host*/*.log"))
        return "".join(f"\n\n{log}:\n{log.read_text('utf-8')}" for log in logs)


def _agree(shown, printed):
    leeway = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, leeway)


def main(programs, *pages):
    for page in pages:
        with TemporaryDirectory() as folder, open_network(Path(folder)) as network:
            reader = Reader(network, Path(programs).resolve())
            for step in steps(Path(page)):
                reader.take(step)
        print(f"{page} works as written.")


if __name__ == "__main__":
    main(*sys.argv[1:])
