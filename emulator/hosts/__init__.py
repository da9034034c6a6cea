"""One emulated host: the truth about it, and the settings that it is given.

A host outlasts the nodes that it boots, and so does its disk. Its nodes are given only what an
operator could give them. It may import the engine, the network and the node, and not the fleet.
"""
