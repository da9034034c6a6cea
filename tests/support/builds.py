"""Checks that two builds emulate alike: `python -m tests.support.builds OVERLAY OVERLAY`.

Both commands run the same scenarios. Their results, which hold the digest of every datagram, may
differ only in the time and the memory that they took.
"""

import json
import subprocess
import sys

RUNS = [
    "churn --set nodes.count=60 --jobs 1",
    "churn --set nodes.count=40 --set network.loss=0.05 --set network.jitter=20ms --jobs 2",
    "faults --set nodes.count=40 --set overlay.tree.pattern=pull",
    "consistency --set nodes.count=20",
    "search --set nodes.count=40",
]
OF_THE_MACHINE = {"cpu_s", "peak_rss_mib"}


def result_of(command, run):
    """A fleet that is made smaller may miss its scenario's expectations, and so exit with 1."""
    output = subprocess.run([command, "run", *run.split(), "--json"], stdout=subprocess.PIPE).stdout
    return {key: value for key, value in json.loads(output).items() if key not in OF_THE_MACHINE}


def main(one, other):
    versions = {subprocess.check_output([command, "--version"]) for command in (one, other)}
    assert len(versions) == 2, "the two commands are of the same build"
    for run in RUNS:
        ours, theirs = result_of(one, run), result_of(other, run)
        print(ours["digest"], theirs["digest"], run)
        differing = [key for key in ours if ours[key] != theirs[key]]
        assert not differing, differing


if __name__ == "__main__":
    main(*sys.argv[1:])
