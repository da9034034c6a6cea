"""What a node stores, and how it takes that back at its next boot: one logic for both drivers.

Everything goes through `overlay.core.storage`, as msgpack. The encodings are part of the state
file's format, so a change to one needs a new format, and an upgrade in `overlay.host.state.file`.
It may import the services whose state it keeps, and they do not import it.
"""
