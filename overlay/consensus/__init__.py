"""Agreement: conditional writes, and whether this node is with the majority of its fleet.

A group of up to 15 voters, which chooses its own members, decides by single-decree Paxos (Lamport,
"Paxos Made Simple") which write follows a version of a key. As in CASPaxos (Rystsov), there is no
leader and no log. The group changes as in Stoppable Paxos (Lamport, Malkhi and Zhou): the next view
is one more decision, after which the old voters stop and the new ones copy their state.

Invariants:
- Within a group, an instance has at most one chosen value, through any change of voters.
- A voter answers only once its answer is on disk, and votes only in a view that it is in sync with.
- A node's view only rises, in an order that all nodes share, so groups that meet become one.

It builds on `dht`, `tree` and `membership`. None of them waits for it.
"""
