"""What a node tells Prometheus and its log."""
