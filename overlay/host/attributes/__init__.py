"""Where a real host's attributes come from: sensors, exporters, its settings and its user.

A value that cannot be measured is left out, and never stops the node or is given as zero.
It may import the host's settings and state, and never the agent.
"""
