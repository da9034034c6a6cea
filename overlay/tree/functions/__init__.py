"""What is aggregated: the functions, the hosts and groups that they cover, and the answer.

A function turns one host's attributes into a summary, and merges the summaries of disjoint sets of
hosts in any order or grouping. It knows nothing of shapes or patterns, and imports only core and
expr.
"""
