"""Observers: they compare what nodes do with the ground truth, and never act on a node.

They read nodes through the fleet, so their figures are the same on any number of ranks. They may
import the fleet, the scenario and its playback, and no node imports them.
"""
