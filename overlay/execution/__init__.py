"""Runs a signed command on the hosts that match, and gathers what each has to say.

An order spreads by an echo, whose answer names the hosts that match. Each of those sends its
outcome straight to the asker, so a slow command holds up no other host's.

A host runs an order only if its own settings allow that signer the command, and at most once.
Most of this package is imported only when a node first meets an order. It may import the tree, the
roster and persistence.
"""
