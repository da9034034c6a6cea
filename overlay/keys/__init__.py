"""Changes the cluster key across a running fleet, without losing a datagram.

Every host accepts a new key before any seals with it, and the old keys go last, as in Serf's
keyring. Each change is stored before it is in force. A key from an operator's file never travels.
This is node code, which a driver adds to a node with a way to seal and to store: see
`overlay.host.agent` and `emulator.keys`. It may import the node and everything below it.
"""
