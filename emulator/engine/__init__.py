"""Virtual time: the event queue, its machines, and the ranks that share a run."""
