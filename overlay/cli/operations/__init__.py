"""The commands of an operator's day: what happened, taking a host out of service, and `exec`.

They call the node by `overlay.client`. `exec` signs in its own process, so the private key never
reaches a node.
"""
