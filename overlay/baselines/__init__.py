"""Two other methods of discovery, kept to be measured against the walk: two-phase and SWORD.

Both follow XtreemOS's report on resource discovery (D3.2.8), and rely on published records. Every
request that a query causes carries its id and reaches `Discovery.on_visit`, so a visit means the
same in all three. A node imports this package only if it, or a peer, has chosen one of them. It may
import discovery, the DHT and what lies below those.
"""
