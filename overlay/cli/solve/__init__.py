"""`overlay solve`: it gathers hosts, runs `overlay.solve`, and prints the solution.

The solver is an extra, so it is imported only once the command runs.
"""
