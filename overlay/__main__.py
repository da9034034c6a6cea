"""The process of the `overlay` command, which `python -m overlay` also starts.

What holds for a whole process is set here, and not in `overlay.cli`, which programs may call.
"""

from overlay.core import collector


def main() -> None:
    collector.skip_at_exit()
    with collector.tuned_for(collector.COMMAND):
        from overlay import cli

        cli.main(prog_name="overlay")


if __name__ == "__main__":
    main()
