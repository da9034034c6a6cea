"""Runs OR-Tools' CP-SAT on a flat model, in a child process.

Only the child imports OR-Tools, so a search that ignores its time limit can be killed. Of the
solver, it imports only `flat`.
"""
