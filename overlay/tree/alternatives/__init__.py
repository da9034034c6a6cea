"""The shapes and patterns that can be chosen instead of the default tree, for comparison.

They are the fixed trees, pull and voluntary exchange of Disney's thesis (2007), GAP's spanning
tree, and push-sum gossip. A node imports each only if its settings choose it. They may import the
rest of `tree`, membership and core.
"""
