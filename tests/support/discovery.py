"""A fleet of mixed hosts to query, and expressions to query it with."""

from collections import defaultdict
from random import Random

from hypothesis import strategies as st

from emulator.fleet import Fleet
from emulator.network import Network
from overlay.discovery.settings import DiscoverySettings
from overlay.expr import parse
from overlay.settings import Settings
from overlay.tree.settings import TreeSettings

SITES = ("lille", "lyon", "nancy", "rennes")
QUERIES = ("true", "cores >= 32", 'site == "nancy" and cores < 64', "score < 40 and load < 5")
SETTLING_S = 5
"""A host that has been up and matching for this long must be in a complete answer."""


def settings_with(*index):
    cells = {"score": (20, 40, 60)} if "score" in index else {}
    return Settings(tree=TreeSettings(shape="none"), discovery=DiscoverySettings(index, cells))


def mixed_host(number):
    random = Random(number)
    host = {"cores": random.choice([4, 8, 8, 8, 32, 64]), "site": random.choice(SITES)}
    host |= {"score": random.uniform(0, 80), "load": random.randrange(10)}
    if number % 10 == 0:
        del host["cores"]
    return {} if number % 25 == 7 else host


class Lab(Fleet):
    """A fleet that records which hosts each query visits."""

    def __init__(self, count, attributes=mixed_host, *, seed=1, over_s=5, loss=0.0, settings=None):
        settings = settings or settings_with("cores", "site", "score")
        super().__init__(seed, settings, Network(seed, loss=loss))
        self.random = Random(seed)
        self.visited = defaultdict(set)
        self.on_boot.append(self._record_visits)
        self.join(count, over_s, attributes)
        self.run_for(over_s + 10)

    def _record_visits(self, host):
        host.node.discovery.on_visit.append(lambda query: self.visited[query].add(host.name))

    def find(self, text, limit=None, origin=None):
        origin = origin or self.random.choice(self.live)
        query = origin.node.discovery.find(parse(text), limit)
        found = self.wait(query)
        names = {host.name for host in found.hosts}
        assert len(names) == len(found.hosts)
        self.last_visited = self.visited[query.query_id]
        return names, found.complete

    def matching(self, text, hosts=None):
        hosts = self.live if hosts is None else hosts
        return {host.name for host in hosts if parse(text).matches(host.attributes)}

    def assert_agrees_with_a_filter(self, text, limit):
        names, complete = self.find(text, limit)
        expected = self.matching(text)
        assert complete
        assert names <= expected
        assert len(names) == min(len(expected), limit or len(expected))

    def assert_exact(self):
        for text in QUERIES:
            assert self.find(text) == (self.matching(text), True)


comparisons = st.builds(
    "{} {} {}".format,
    st.sampled_from(["cores", "score", "site", "load", "name", "absent"]),
    st.sampled_from(["==", "!=", "<", "<=", ">", ">="]),
    st.sampled_from(["0", "8", "20", "32", "47.5", '"lyon"', '"node-7"']),
)
expressions = st.recursive(
    comparisons,
    lambda inner: (
        inner.map("not {}".format)
        | st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=4,
)
