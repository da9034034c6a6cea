"""The fleet's record of its hosts, from which any node can say which are missing.

Each host has one record in the DHT, and the node nearest to it accounts for that host while it is
away. It may import the DHT, the tree, membership and core.
"""
