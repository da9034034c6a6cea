"""The trials: for each row of docs/reference/limits.md, uses whose size can be chosen.

The figures are those of the page, not the code's constants, so that a change to either shows.
"""

from . import (
    aggregation,
    directory,
    emulation,
    finding,
    hosts,
    http,
    models,
    operating,
    policies,
    rates,
    store,
)

SECTIONS = {
    "Hosts": hosts.ROWS,
    "Expressions and finding": finding.ROWS,
    "Aggregation": aggregation.ROWS,
    "Keys and values": store.ROWS,
    "Jobs and services": directory.ROWS,
    "Events, commands and DNS": operating.ROWS,
    "HTTP": http.ROWS,
    "Policies": policies.ROWS,
    "Models": models.ROWS,
    "Emulation": emulation.ROWS,
    "Rates": rates.ROWS,
}
"""By the page's headings, and then by the first cells of its rows."""
