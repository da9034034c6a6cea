"""Loads what settings name outside themselves: plug-ins, tree plans and optional packages."""
