"""The directory's refusals. Each has a `code`, which HTTP gives beside the message."""

from overlay.core.errors import Conflict, InputError, NotFound, OverlayError


class NoJobId(InputError):
    code = "no-job-id"


class JobExists(Conflict):
    code = "job-exists"


class NoSuchJob(NotFound):
    code = "no-such-job"


class WrongAttribute(OverlayError):
    """XtreemOS has this one error for the three below."""


class AttributeExists(WrongAttribute, Conflict):
    code = "attribute-exists"


class NoSuchAttribute(WrongAttribute, NotFound):
    code = "no-such-attribute"


class NoValue(WrongAttribute, InputError):
    code = "no-value"


class NoSuchService(NotFound):
    code = "no-such-service"
