"""A real node's socket: addresses, sealing, seeds and the loop that serves it."""
