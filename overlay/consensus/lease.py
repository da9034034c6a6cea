"""The terms of a lock's lease, which the node and the `lock` command both keep."""

from overlay.core.errors import Conflict, Unreachable

TTL_S, TTL_MIN_S, TTL_MAX_S = 15, 3, 86_400

RENEW_AT = 1 / 5
"""Shares of the lease, from the start of its last renewal: when to renew it again;"""
STOP_AT = 2 / 3
"""when to tell the work to stop, failing that;"""
KILL_AT = 5 / 6
"""and when it must have. The rest is for clocks that drift, and for copies that expire early."""


class LockHeld(Conflict):
    code = "lock-held"


class LockLost(Unreachable):
    code = "lock-lost"
