"""What a node concludes from the replicas that it knows."""

from emulator.fleet import Fleet
from overlay.core.contact import ID_BITS, id_of
from overlay.dht.neighbours import Neighbours


def test_a_few_silent_members_do_not_make_a_far_bucket_seem_small():
    fleet = Fleet()
    hosts = fleet.join(90, 2)
    fleet.run_for(10)
    node, contacts = hosts[0].node, [host.node.endpoint.me for host in hosts]
    far = [each for each in contacts if node.membership.table.bucket_of(id_of(each)) == ID_BITS]

    neighbours = Neighbours(node.membership, 20)
    neighbours.recall([*node.dht.fellow_replicas(), *far[:3]])
    for contact in far[:3]:
        neighbours.find(contact).silent_since = node.runtime.now
    neighbours.review()
    assert not any(neighbours.assigned.has(id_of(each), 20) for each in far)
