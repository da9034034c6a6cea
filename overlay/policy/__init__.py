"""Convergent configuration: policies, the operators that keep them, and their consistency."""
