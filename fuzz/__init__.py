"""Fuzzers for the parsers and the HTTP API; see docs/guides/development.md."""
