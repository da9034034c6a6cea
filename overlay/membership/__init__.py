"""Who is in the fleet and how to reach them: routing, joining, failure detection, relays and NAT.

A host is failed only when witnesses cannot reach it either, and nobody is evicted on hearsay. Every
table converges by a level-triggered loop; `hints` holds all that only hastens it. Routing follows
Kademlia (Maymounkov and Mazières, 2002), and failure detection SWIM with Lifeguard. It may import
only core.
"""
