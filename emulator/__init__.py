"""A deterministic emulator that runs thousands of unmodified Overlay nodes in virtual time.

One seed gives one run, on any number of processes. Nodes exchange encoded datagrams, and never read
the ground truth by which observers judge them. `fleet` is the way in for programs, and `run` for
scenarios. It may import `overlay` from the handle down, and never `overlay.host`.
"""
