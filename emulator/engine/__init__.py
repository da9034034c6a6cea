"""Virtual time: the event queue, its machines, and the ranks that share a run.

Events are ordered by time, source and the source's own counter, so their order does not depend on
which process runs a machine. Ranks advance by conservative lookahead, and never roll back. It
imports only the emulated network and `overlay.core`.
"""
