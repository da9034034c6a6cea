"""What happened in the fleet: joins, departures, failures, restarts, and users' own events.

Each event is recorded by one node, and takes two ways from there. `history` puts it in the DHT, for
a week. `notices` shows it to every node in the standing totals, for some seconds, and only if some
node is listening. An event's id follows from what happened, so two witnesses record one event.

It may import the DHT, the tree and persistence.
"""
