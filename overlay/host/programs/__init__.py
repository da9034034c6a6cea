"""Runs the programs that a host's own settings name: for `exec`, for handlers and for checks.

None gets a shell or outlives its timeout, and none can hold up the node. Only `settings` is
imported by a node that runs no programs. It may import the agent's parts, but not the agent.
"""
