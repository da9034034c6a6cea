"""The commands that ask about the whole fleet, through this host's node.

An incomplete answer is printed, marked, and gives exit status 1. They call the node by
`overlay.client`, and import nothing slow.
"""
