"""Runs CP-SAT on a flat model, in a child process."""
