"""Checks that a policy's operators commute on every host, as Couch and Sun's algebra requires.

`check` finds the pairs that could meet, with the help of `join`; `hosts` says whether one host
could satisfy both conditions; and `commute` says why two operators clash. No file is read, so a
verdict holds for any host. This package imports the model, and the editors to try an edit on text.
"""
