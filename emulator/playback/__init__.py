"""Plays a scenario on a fleet: its hosts, faults, workloads and metrics.

Actions run between the engine's events, in an order that `timeline` fixes, and every rank takes
them all. It may import the fleet, the scenario and the observers.
"""
