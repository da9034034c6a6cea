"""Fleet-wide totals on a self-healing tree.

Three things vary apart: the *shape* (who reports to whom), the *pattern* (when), and the
*function* (what is summed). They meet in `vertex`, this host's part of the tree.

No host is counted twice, and a total that may lack hosts says so. The patterns follow Disney's
thesis (2007). It may import replication, membership, expr, files and core.
"""
