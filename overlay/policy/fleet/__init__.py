"""Policies across a fleet: signing, distribution, rollout, enforcement and status."""
