"""The commands that start, inspect and stop nodes.

`node` and `launch` announce themselves in the state directory before they import `overlay.host` or
`overlay.launch`, so that other commands wait for them. The rest call the node by `overlay.client`.
"""
