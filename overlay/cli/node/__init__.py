"""The commands that start, inspect and stop nodes."""
