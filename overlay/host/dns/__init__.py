"""A DNS server for the zone `overlay.`: the fleet's services and hosts, and nothing else.

It never recurses or forwards. An answer rests on a complete lookup, and is otherwise SERVFAIL.
`lookups` asks the fleet, `zone` turns a query into a response, and `server` has the sockets. Only
a node with `dns` in its settings imports this package, and dnspython with it.
"""
