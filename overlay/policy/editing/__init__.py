"""Edits of part of a file: its records, or its keys."""
