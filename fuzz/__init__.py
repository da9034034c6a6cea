"""Fuzzers for the parsers and the HTTP API; see docs/guides/development.md.

A target is a module with `SEEDS`, and with a `check` that raises if an input shows a fault. One
that reads text also has `WORDS`, which mutations use beside the words of its seeds.
"""

TARGETS = (
    "wire",
    "sealing",
    "fragments",
    "expressions",
    "phrases",
    "jsdl",
    "models",
    "policies",
    "editing",
    "tables",
    "hostlists",
    "exporters",
)
