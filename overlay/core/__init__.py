"""What every service stands on: the runtime, identities, the wire, requests and operations.

Time, timers, randomness and datagrams all come from a `Runtime`, so the same code runs on a real
host and in the emulator. Malformed input is counted and dropped. It imports nothing else of
Overlay's.
"""
