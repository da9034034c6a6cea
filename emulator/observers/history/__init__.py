"""Judges a history of gets, puts, deletes and conditional puts by real time.

Every value is written once, so a read names the write that it saw. The product's versions never
order anything here; one only tells tombstones apart. Plain keys must behave as Lamport's regular
registers to complete reads, and the conditional writes of a key must be linearizable (Herlihy and
Wing, 1990). Where the truth is in doubt, the fleet gets the benefit: each violation is a real one.

`recorder` runs operations and notes what they and the stores do, `register` holds the rules for one
key, and `eras` says which writes real time cannot order.
"""
