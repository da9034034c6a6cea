"""JSDL 1.0 job descriptions as queries: `resources` reads one, and `choice` answers it.

A document's entities and outside references are never expanded. It imports only expr, core and the
type of a query's result.
"""
