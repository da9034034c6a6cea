"""A real node's socket: addresses, sealing, seeds and the loop that serves it.

Every datagram is sealed before it leaves, and none reaches the node unless it is authentic and new.
This is the real `Runtime`, as `emulator.engine` is the virtual one. It may import the node and what
lies below it, and nothing else of `host`.
"""
