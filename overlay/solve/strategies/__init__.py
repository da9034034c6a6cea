"""The ways to search a flat model."""
