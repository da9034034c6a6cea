"""Checks that a policy's operators commute on every host."""
