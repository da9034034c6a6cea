"""Standing queries, with their accuracy goals and threshold alerts."""
