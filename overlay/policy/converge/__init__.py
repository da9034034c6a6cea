"""Applies a policy's operators until nothing is left to repair."""
