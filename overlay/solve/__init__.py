"""Placement by constraints: the ConfSolve language, solved over the hosts of a fleet."""
