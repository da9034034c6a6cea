"""The fleet's record of its hosts, from which any node can say which are missing."""
