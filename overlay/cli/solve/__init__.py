"""The command that solves a model."""
