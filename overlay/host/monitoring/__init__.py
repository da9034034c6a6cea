"""What a node tells Prometheus and its log: metrics, health, scrape targets and totals.

These routes need no token, so they change nothing. What is unknown is left out, never given as
zero. They read an `Agent`, and import nothing from `http`.
"""
