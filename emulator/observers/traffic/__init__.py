"""Who sends and receives how much, of what, and when: the figures under `load`.

`load` counts by host, `kinds` by kind of message, and `hotspots` follows the busiest hosts. Each
rank counts for its own machines, and none of them changes a datagram or a timer of the run.
"""
