"""Standing queries, with their accuracy goals and threshold alerts.

The queries are a replicated map. Goals follow A-GAP (Prieto and Stadler), and alerts TCA-GAP
(Wuhib, Dam and Stadler). Only hosts' own samples are filtered, so an error bound survives any
repair of the tree. It imports replication, and the tree's functions, vertices and totals.
"""
