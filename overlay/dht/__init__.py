"""The distributed hash table: versioned records, kept on the hosts nearest to their keys.

Keys are placed as in Kademlia (Maymounkov and Mazières, 2002), and are read, written and repaired
as in Dynamo (DeCandia and others, 2007). Its invariants:

- Of two entries for one slot, the greater version wins on every host. Versions are readings of the
  fleet's clock, so the later write wins.
- A read or write is *complete* if a majority of the key's *in-sync* replicas took part. A silent
  replica still counts among them, until the side with the quorum has written it off.
- A node is in sync for a key only once it has fetched from the replicas that came before it.
- A node drops a live entry only after nearer nodes have synced it, and leaves only after nodes
  that are staying have.

It may import `core` and `membership`.
"""
