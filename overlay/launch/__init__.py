"""Starts nodes as processes: several on this host, or one on each host of a list, over SSH.

Nothing from a host list reaches a shell, and no key reaches a command line. Starting is
idempotent: a node that runs is left alone. Only `overlay.cli` imports this package.
"""
