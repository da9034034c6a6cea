"""The commands on keys, namespaces, jobs and services.

Values stay as the user wrote them. Each command calls the node by `overlay.client`, and imports
nothing slow.
"""
