"""Flat models: integer variables, their domains, and the constraints on them.

This is the solver's intermediate form, as FlatZinc is MiniZinc's. Propagation narrows domains and
never removes a solution. It imports no other part of the solver.
"""
