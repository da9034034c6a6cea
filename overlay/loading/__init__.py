"""Loads what settings name outside themselves: plug-ins, tree plans and optional packages.

A user's code is imported only here, when a node or a run starts, and never because of anything that
came over the network. It may import the node and what lies below it.
"""
