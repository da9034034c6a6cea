"""Convergent configuration: policies, the operators that keep them, and their consistency.

`reader` turns TOML into the values of `model`. `consistency` checks them, `converge` applies them
with the help of `editing` and `dialects`, and `fleet` takes them to every host. Each operator is
idempotent and stateless, in Couch and Sun's sense. Nothing here does I/O: a host gives its files
and commands through `system`.
"""

POLICY_BYTES_MAX = 4 << 20
NAME_CHARACTERS_MAX = 64
FILE_BYTES_MAX = 64 << 20
"""Of a file that is edited, given content or backed up."""
LINKS_MAX = 40
"""On the way to one path."""
TIMEOUT_S = 300
"""Of a command that gives none."""
DRAFT_MARK = "{}"
"""Stands for the draft's path in the words of `validate`."""
