"""Policies on a real machine: whom it trusts, and its files, backups and commands."""
