"""The types of settings that are times. Never compiled, so that a plain `int` may stand in."""


class Duration(int):
    """Microseconds, as the type of a setting that users write as `"250ms"` or `30`."""

    __slots__ = ()


class Period(Duration):
    """A duration of a millisecond or more, as a timer that repeats needs."""

    __slots__ = ()
