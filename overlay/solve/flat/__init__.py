"""Flat models: integer variables, their domains, and the constraints on them."""
