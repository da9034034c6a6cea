"""One emulated host: the truth about it, and the settings that it is given."""
