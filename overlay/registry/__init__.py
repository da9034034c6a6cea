"""Which hosts offer which services, as the hosts themselves say.

Nothing is copied, so nothing has to be renewed or expired. A query is an echo, which a host answers
with those of its services that are in order; a host that is gone does not answer.

The standing totals carry a checksum of all listed services, and so does every answer. While the two
agree, the answer still holds, and may be used again. It may import the tree and consensus.
"""
