"""The commands on keys, namespaces, jobs and services."""
