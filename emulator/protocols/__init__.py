"""Protocols other than Overlay's, and the roles in which the emulator measures any protocol.

`roles` is the interface: lookup, storage, membership and the fleet's count. `builtin` casts
Overlay's own services in those roles. `kademlia` runs its routing alone on a bare node. `chord`,
`chord_store` and `swim` are baselines, loaded as any user's service is, and they use only what
docs/reference/emulator/protocols.md describes.

They import `overlay` and each other, and nothing else of the emulator.
"""
