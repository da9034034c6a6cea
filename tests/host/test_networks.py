"""Real nodes on real, awkward networks."""

from importlib.util import find_spec

import pytest
import trio

from tests.support.hosts import open_fleet, wait_for
from tests.support.namespaces import open_network, unavailable


@pytest.fixture
def network(tmp_path):
    with open_network(tmp_path) as network:
        yield network


def agree(nodes):
    wait_for(lambda: all(node.counts(len(nodes)) for node in nodes))


def value(node, key):
    return node.ask("get", key).get("value")


def start_lan(network, count):
    hosts = [network.host(f"h{n}", f"10.9.0.{n}/24") for n in range(1, count + 1)]
    return [host.start_node("--join", "10.9.0.1:7400") for host in hosts]


@pytest.mark.parametrize(
    ("addresses", "seed"),
    [
        (("100.64.0.1/10", "100.100.7.7/10"), "100.64.0.1:7400"),
        (("203.0.113.1/24", "203.0.113.2/24"), "203.0.113.1:7400"),
        (("2001:db8::1/64", "2001:db8::2/64"), "[2001:db8::1]:7400"),
    ],
    ids=["shared-space", "public", "ipv6"],
)
def test_a_hosts_only_address_is_advertised(network, addresses, seed):
    first = network.host("a", addresses[0]).start_node()
    second = network.host("b", addresses[1]).start_node("--join", seed)
    agree([first, second])
    assert first.ask("status")["address"] == seed
    second.ask("put", "k", "v")
    assert value(first, "k") == "v"


def test_both_sides_of_a_partition_carry_on_and_then_merge(network):
    nodes = start_lan(network, 4)
    agree(nodes)
    left, right = nodes[:2], nodes[2:]
    for node in left:
        node.host.drop("ip saddr { 10.9.0.3, 10.9.0.4 }")
    for node in right:
        node.host.drop("ip saddr { 10.9.0.1, 10.9.0.2 }")
    agree(left)
    agree(right)
    wait_for(lambda: left[0].ask("put", "left", "1") and right[0].ask("put", "right", "2"))
    for node in nodes:
        node.host.firewall()
    agree(nodes)
    wait_for(lambda: (value(right[1], "left"), value(left[1], "right")) == ("1", "2"))


def test_nodes_join_and_store_while_a_tenth_of_the_datagrams_are_lost(network):
    hosts = [network.host(f"h{n}", f"10.9.0.{n}/24") for n in (1, 2, 3)]
    for host in hosts:
        host.drop("meta l4proto udp numgen inc mod 10 0")
    nodes = [host.start_node("--join", "10.9.0.1:7400") for host in hosts]
    agree(nodes)
    text = "0123456789" * 3000
    assert nodes[0].ask("put", "long", text)
    assert value(nodes[2], "long") == text


def test_a_node_that_restarts_on_a_new_address_is_counted_once(network):
    *others, moving = start_lan(network, 3)
    agree([*others, moving])
    moving.kill()
    moving.host.ip("address flush dev eth0", "address add 10.9.0.33/24 dev eth0")
    moved = moving.host.start_node("--attr", "moved=1")  # no seed: it remembers its contacts
    wait_for(lambda: others[0].ask("find", "moved == 1").get("hosts"))
    agree([*others, moved])
    assert sorted(host["name"] for host in others[1].ask("members")["hosts"]) == ["h1", "h2", "h3"]


async def test_a_root_that_moves_takes_its_place_again_whenever_it_comes_back(tmp_path):
    async def move_root(away_s):
        async with open_fleet(tmp_path / str(away_s), 3) as fleet:
            (root,) = (agent for agent in fleet.agents if agent.local.tree.is_root)
            await fleet.crash(root)
            await trio.sleep(away_s)
            await fleet.start(root.local.name)
            await trio.sleep(2)  # until the totals from before the crash are gone
            await fleet.settled()

    async with trio.open_nursery() as nursery:
        for tenths in range(6, 30, 2):
            nursery.start_soon(move_root, tenths / 10)


def test_a_node_behind_nat_is_reached_at_the_address_that_it_advertises(network):
    outside = network.host("out", "203.0.113.1/24")
    router = network.host("router", "203.0.113.2/24")
    home = network.add_switch("home")
    network.plug(router, "eth1", "192.168.1.1/24", home)
    inside = network.host("in", "192.168.1.2/24", home)
    inside.ip("route add default via 192.168.1.1")
    router.run("tee", "/proc/sys/net/ipv4/ip_forward", input="1")
    router.firewall("""
        table ip nat {
            chain inward {
                type nat hook prerouting priority -100
                iifname eth0 udp dport 17400 dnat to 192.168.1.2:7400
            }
            chain outward { type nat hook postrouting priority 100; oifname eth0 masquerade; }
        }""")
    public = outside.start_node()
    hidden = inside.start_node("--join", "203.0.113.1:7400", "--advertise", "203.0.113.2:17400")
    agree([public, hidden])
    assert [host["name"] for host in public.ask("find", 'name == "in"')["hosts"]] == ["in"]


def test_nodes_find_each_other_by_mdns(network):
    if not find_spec("zeroconf"):
        unavailable("zeroconf is not installed")
    agree([network.host(f"h{n}", f"10.9.0.{n}/24").start_node("--mdns") for n in (1, 2)])


def test_hosts_behind_nat_need_no_forwarded_port_even_towards_each_other(network):
    public = network.host("out", "203.0.113.1/24").start_node()
    hidden = [
        network.behind_nat(label, f"203.0.113.{number}/24").start_node("--join", "203.0.113.1:7400")
        for label, number in (("a", 2), ("b", 3))
    ]
    agree([public, *hidden])
    assert hidden[0].ask("status")["reached"] == "through out"
    wait_for(lambda: hidden[0].ask("members").get("complete"))
    assert len(hidden[0].ask("members")["hosts"]) == 3
    wait_for(lambda: "peers cannot dial this node at 192.168.1.2:7400" in hidden[0].log.read_text())


def test_a_broken_link_and_a_new_address_fail_nobody(network):
    first, second, third = nodes = start_lan(network, 3)
    agree(nodes)
    first.host.drop("ip saddr 10.9.0.2")
    second.host.drop("ip saddr 10.9.0.1")
    wait_for(lambda: first.ask("members") and first.ask("status")["relayed_peers"] == ["h2"])
    assert len(first.ask("members")["hosts"]) == 3
    for node in (first, second):
        node.host.firewall()
    third.host.ip("address flush dev eth0", "address add 10.9.0.33/24 dev eth0")
    wait_for(lambda: first.ask("find", 'address == "10.9.0.33"').get("hosts"))
    agree(nodes)
    assert not any("has failed" in node.log.read_text() for node in nodes)


def test_a_first_host_is_joined_on_an_interface_that_has_no_default_route(network):
    first = network.host("a", "10.9.0.1/24")
    network.plug(first, "eth1", "198.51.100.2/24", network.add_switch("uplink"))
    first.ip("route add default via 198.51.100.1")
    wait_for(lambda: "state UP" in first.run("ip", "link", "show", "eth1").stdout)
    founder = first.start_node()
    wait_for(lambda: founder.ask("status").get("address") == "198.51.100.2:7400")
    agree([founder, network.host("b", "10.9.0.2/24").start_node("--join", "10.9.0.1")])
    wait_for(lambda: founder.ask("status")["address"] == "10.9.0.1:7400")
