"""Edits of part of a file: its records, or its keys.

An edit keeps every byte that it does not assert, and one that fails changes nothing. `sections`,
`keys` and `records` work on one text, as its dialect describes it. `reading` follows the program
through all its files, and `effect` refuses an edit that the program would not heed. Records follow
Couch and Sun's algebra of convergence. This package imports the model and the dialects, and reads
no file itself.
"""
