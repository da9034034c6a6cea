"""The directory of jobs and services: plain async code over a small DHT interface.

It follows the job directory of XtreemOS. An item's record is the only truth, and the index holds
hints that every query checks, so a writer that dies leaves no wrong answer. It may import the node
and what lies below it, and the handle builds on it.
"""
