"""Reads the files that users write: TOML, CSV, durations, inventories and ranges of hosts.

A file is read as its writer meant it, or is refused with an `InputError` that gives the place and
the cause. Every reader bounds its input. The package imports only `overlay.core`.
"""
