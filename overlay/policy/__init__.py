"""Convergent configuration: policies, the operators that keep them, and their consistency."""

POLICY_BYTES_MAX = 4 << 20
