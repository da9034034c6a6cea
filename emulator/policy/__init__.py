"""Policies in the emulator: hosts with files, an operator, drift, and a judge of compliance."""
