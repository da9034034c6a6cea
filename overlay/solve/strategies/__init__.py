"""The ways to search a flat model. `widen` bounds its integers, and `bounded` directs the rest.

Heuristics only propose solutions, which CP-SAT or propagation then checks. A bound is reported only
if it holds for the whole model. It imports `flat`, `packing` and `cpsat`.
"""
