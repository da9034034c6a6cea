"""The state file, in which a node keeps what must survive a restart.

It is the real `Storage`, in SQLite; `overlay.persistence` decides what goes in it. One node at a
time holds the directory. A file of an earlier format is upgraded, and one that is damaged or newer
is left untouched. It imports nothing of the agent or of HTTP.
"""
