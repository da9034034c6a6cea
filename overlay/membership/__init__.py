"""Who is in the fleet: the routing table, lookups, joining and failure detection."""
