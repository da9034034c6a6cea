"""Policies on a real machine: whom it trusts, and its files, backups and commands.

Nothing is changed before its backup is on the disk, and no policy reaches the node's own files.

It implements the interfaces of `overlay.policy`, and may import the host's settings and state, but
not the agent: `overlay policy apply` uses it with no node.
"""
