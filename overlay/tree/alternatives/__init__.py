"""The shapes and patterns that can be chosen in place of the default tree."""
