"""The commands on policies: `policy` signs and publishes them, and `local` applies them here.

A private key never leaves the command's process. They import `overlay.policy` and
`overlay.host.policy`, and call the node by `overlay.client`.
"""
