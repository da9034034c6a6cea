"""Find hosts by their attributes, with no central index. See docs/reference/discovery.md.

It follows the Resource Selection Service of XtreemOS. Each host judges a query on its own present
values, and an answer that may have missed a host says so. It may import membership, expr and core.
"""
