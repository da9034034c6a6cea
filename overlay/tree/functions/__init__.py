"""What is aggregated: the functions, and the hosts and groups that they cover."""
