"""Policies in the emulator: hosts with files, an operator, drift, and a judge of compliance.

The judge reads the hosts' files, and never asks a node whether it complies. It may import
`overlay.policy`, the fleet, the scenario and its playback.
"""
