"""Plays a scenario on a fleet: its hosts, faults, workloads and metrics."""
