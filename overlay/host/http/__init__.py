"""The HTTP server and its JSON API, on h11. Routes are added in `api`.

Everything under `/v1` needs the token, and every connection and body has a bound. A route acts on
an `Agent`, which imports nothing from here.
"""
