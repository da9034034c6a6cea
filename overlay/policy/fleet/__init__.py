"""Policies across a fleet: signing, distribution, rollout, enforcement, rollback and status.

A host acts only on a release that a signer whom it trusts has signed, and that it has stored. What
it enforces follows from the latest release and its own attributes, so it may miss any earlier one.
The bounds on convergence are Couch and Chiarini's. A real host is reached only through `Site`.
"""
