"""Convergent configuration: policies, the operators that keep them, and their consistency."""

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
