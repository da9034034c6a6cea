"""The process of the `overlay` command, which `python -m overlay` also starts.

What holds for a whole process is set here, and not in `overlay.cli`, which programs may call.
"""

import atexit
import gc

GC_THRESHOLD = 50_000
"""Imports make many objects and little garbage, so the usual threshold only rescans them."""


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # the system frees the heap faster than the collector can
    from overlay import cli

    cli.main(prog_name="overlay")


if __name__ == "__main__":
    main()
