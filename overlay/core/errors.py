"""The errors that users see. Each carries the exit status of the command that meets it."""


class OverlayError(Exception):
    """A failure whose message is written for the user."""

    exit_status = 1
    code: str | None = None
    """Lets a program tell apart failures that share a status."""


class Conflict(OverlayError):
    """The request was valid, but something else got there first."""


class NotFound(OverlayError):
    """The request was valid, but the thing that it names does not exist."""


class InputError(OverlayError):
    """The user's file, flag or argument is wrong."""

    exit_status = 2


class Unreachable(OverlayError):
    """The nodes that were needed did not answer in time."""

    exit_status = 3
