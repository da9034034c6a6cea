"""Reads the files that users write: TOML, CSV, durations and inventories."""
