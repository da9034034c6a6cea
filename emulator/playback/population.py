"""Who a scenario's hosts are: their names and attributes, and when they come and go by themselves.

Each host draws from its own random streams, so adding a host or an event changes no other's life.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import count
from math import inf

from emulator.fleet import Fleet, Host
from emulator.hosts.deployment import Terms
from emulator.network.nat import Nat
from emulator.playback.metrics import TracePlayer, WavePlayer
from emulator.playback.timeline import BACKGROUND, Step, Timeline, evenly
from emulator.scenario import Scenario
from emulator.scenario.datafiles import Session
from emulator.scenario.naming import host_rows
from emulator.scenario.tables import Churn
from overlay.core.attributes import Attributes, Value


class Population:
    def __init__(self, scenario: Scenario, fleet: Fleet, timeline: Timeline) -> None:
        self._nodes = scenario.nodes
        self._churn = scenario.churn
        self._churn_begins = scenario.join_over
        self._fleet = fleet
        self._timeline = timeline
        self._rows = host_rows(scenario.nodes)
        self._metrics = [
            WavePlayer(name, metric, fleet, timeline)
            if metric.wave
            else TracePlayer(name, metric, fleet)
            for name, metric in self._nodes.metrics.items()
        ]

    def schedule(self) -> None:
        """Add the first hosts, and plan their joins, their churn and their metrics."""
        hosts = [self._add_host() for _ in range(self._nodes.size)]
        if self._churn and self._churn.trace:
            hosts = self._follow_trace(self._churn, hosts)
        elif self._churn and self._churn.replace:
            hosts = self._leave_vacancies(self._churn, hosts)
        for when, host in zip(evenly(0, self._churn_begins, len(hosts)), hosts, strict=True):
            self._timeline.at(when, BACKGROUND, partial(self._start, host, first=True))
        for metric in self._metrics:
            self._timeline.follow(metric.steps(), BACKGROUND)

    def join(self) -> None:
        """One more host arrives."""
        self._start(self._add_host())

    def _add_host(self) -> Host:
        number = len(self._fleet.hosts)
        name, listed = next(self._rows)
        attributes = dict(listed)
        for attribute, generator in self._nodes.attributes.items():
            attributes[attribute] = generator.draw(self._timeline.stream(attribute, number))
        host = self._fleet.add(name, attributes, self._nat_of(number, name, attributes))
        for metric in self._metrics:
            metric.apply(host)
        for rank, rule in enumerate(self._nodes.cooperation):
            draw = self._timeline.stream("cooperation", rank, number).random()
            values = Attributes(host.name, host.attributes)
            values.update(host.missed_changes)
            if rule.where.matches(values.own) if rule.where else draw < (rule.fraction or 0):
                host.terms = Terms(
                    host.terms.lead if rule.lead is None else rule.lead,
                    host.terms.share if rule.share is None else rule.share,
                )
        return host

    def _nat_of(self, number: int, name: str, attributes: Mapping[str, Value]) -> Nat | None:
        rule = self._nodes.nat
        if rule is None or number < (self._nodes.fixed_seeds or 1):
            return None
        if rule.where:
            chosen = rule.where.matches(Attributes(name, attributes).own)
        else:
            chosen = self._timeline.stream("behind", "nat", number).random() < (rule.fraction or 0)
        return Nat(rule.kind, rule.timeout) if chosen else None

    def _start(self, host: Host, first: bool = False) -> None:
        self._fleet.start(host)
        if self._churn and not self._churn.trace:
            self._timeline.follow(self._drawn_sessions(self._churn, host, first), BACKGROUND)

    def _leave_vacancies(self, churn: Churn, hosts: list[Host]) -> list[Host]:
        """In a stationary fleet some places await a newcomer. Returns the other hosts."""
        assert churn.uptime
        if churn.downtime is None or inf in (churn.uptime.mean, churn.downtime.mean):
            return hosts
        vacant_share = churn.downtime.mean / (churn.uptime.mean + churn.downtime.mean)
        seeds = self._nodes.fixed_seeds or 1
        starting = hosts[:seeds]
        for host in hosts[seeds:]:
            random = self._timeline.stream("churn", "vacancy", host.name)
            if random.random() < vacant_share:
                when = self._churn_begins + churn.downtime.draw_remainder(random)
                self._timeline.at(when, BACKGROUND, partial(self._start, host))
            else:
                starting.append(host)
        return starting

    def _drawn_sessions(self, churn: Churn, host: Host, first: bool) -> Iterator[Step]:
        """With `replace`, the first hosts are met in mid-session, so deaths come evenly."""
        assert churn.uptime
        uptime = churn.uptime.draw_remainder if first and churn.replace else churn.uptime.draw
        random = self._timeline.stream("churn", "sessions", host.name)
        when = max(self._fleet.engine.now, self._churn_begins)
        while True:
            when += uptime(random)
            yield when, partial(self._fleet.kill, host)
            when += churn.downtime.draw(random) if churn.downtime else 0
            if churn.replace:
                yield when, self.join
                return
            yield when, partial(self._fleet.start, host)

    def _follow_trace(self, churn: Churn, hosts: list[Host]) -> list[Host]:
        """Give each host a node of the trace. Returns those that are up at its starting point."""
        assert churn.trace
        sessions, up = churn.trace.sessions, set(churn.trace.up_at(churn.start))
        spare = [node for node in sessions if node not in self._fleet.hosts]
        turns = count()
        joining = []
        for host in hosts:
            if host.name in sessions:
                node = host.name
            elif spare:
                node = spare[next(turns) % len(spare)]
            else:
                joining.append(host)
                continue
            self._timeline.follow(self._traced_sessions(churn, host, sessions[node]), BACKGROUND)
            if node in up:
                joining.append(host)
        return joining

    def _traced_sessions(self, churn: Churn, host: Host, sessions: list[Session]) -> Iterator[Step]:
        for session in sessions:
            for time, verb in zip(session, (self._fleet.start, self._fleet.kill), strict=True):
                if time is not None and time > churn.start and session.up != session.down:
                    when = self._churn_begins + round((time - churn.start) / churn.speed)
                    yield when, partial(verb, host)
