"""Where new lines go, so that the order in which they are added leaves no trace.

Adding at the very end would not commute. A new item instead takes its sorted place within the
ascending run that closes the list. Doing so never moves the start of that run, so any items added
in any order, in one run of the operators or in many, end in the same places. Where a file's
order has a meaning, that is given up between runs, and a new item passes no old one.
"""

import re
from collections.abc import Callable, Iterable
from heapq import merge
from typing import TypeVar

T = TypeVar("T")
BLANKS = " \t"
SCRIPT_MARK = "#!"

# In each of these the first match wins, or the last, or a line builds on those above it.
_ORDERED_NAMES = (
    "/etc/hosts /hosts.allow /hosts.deny /resolv.conf /sudoers /doas.conf /pg_hba.conf "
    "/pg_ident.conf /ld.so.conf .rules /rules.v4 /rules.v6 /.gitignore /.htaccess /fstab /crypttab "
    "/crontab /network/interfaces /etc/environment /etc/profile /.profile /.bash_profile bashrc .sh"
)
_ORDERED_DIRECTORIES = (
    "/sudoers.d /pam.d /etc/security /cron.d /crontabs /interfaces.d /etc/default /etc/sysconfig"
)
_NAMES, _DIRECTORIES = tuple(_ORDERED_NAMES.split()), tuple(_ORDERED_DIRECTORIES.split())
_LINE = re.compile(r".*\n|.+")


def order_matters(path: str) -> bool:
    """Whether it is one of the well-known files whose order has a meaning."""
    return path.endswith(_NAMES) or path.rpartition("/")[0].endswith(_DIRECTORIES)


def place(
    items: list[T], end: int, new: Iterable[T], rank: Callable[[T], list[str]], at_end: bool
) -> None:
    """Insert the new items at `end`, or in the run that it closes. An empty rank ends a run."""
    new = sorted(new, key=lambda item: (not (own := rank(item)), own))
    start = end
    if new and not at_end and (least := rank(new[0])):
        following = None
        while start and (own := rank(items[start - 1])) > least and own <= (following or own):
            start, following = start - 1, own
    items[start:end] = merge(items[start:end], new, key=rank)


def split_lines(text: str) -> list[str]:
    """With their endings. Unlike str.splitlines, a form feed or a lone CR ends nothing."""
    return _LINE.findall(text)


def without_ending(line: str) -> str:
    return line[:-1].removesuffix("\r") if line[-1:] == "\n" else line


def line_ending(text: str) -> str:
    """New lines end as the first line does."""
    return "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
