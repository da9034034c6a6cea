"""The state file, in which a node keeps what must survive a restart."""
