"""Where a host's attributes come from, and which source wins when two give one name."""

from collections.abc import Mapping
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING

import trio

from overlay.core.attributes import Attributes, Changes, Value
from overlay.dht.store import StoreFull
from overlay.host.attributes.sensors import Sensors
from overlay.host.settings import HostSettings
from overlay.host.state.database import State

if TYPE_CHECKING:
    from overlay.host.attributes.exporters import Exporter


class Source(IntEnum):
    """Each overrides those before it."""

    SENSORS = 0
    EXPORTERS = 1
    SETTINGS = 2
    USER = 3


class Sources:
    """Takes over a node's attributes. What they hold already counts as the settings'."""

    def __init__(self, attributes: Attributes, state: State) -> None:
        self._attributes = attributes
        self._state = state
        self._layers: dict[Source, dict[str, Value]] = {source: {} for source in Source}
        self._layers[Source.SETTINGS] = _given(attributes.own)
        self._exporters: list[Exporter] = []
        self._sensors = Sensors()
        self.replace(Source.SENSORS, self._sensors.read())
        self.replace(Source.USER, state.attributes)
        attributes.assign = self.assign

    async def follow(self, settings: HostSettings) -> None:
        """Keep the sensed and the exported values fresh, for ever."""
        if settings.exporters:
            from overlay.host.attributes.exporters import Exporter  # most nodes have none

            self._exporters = [Exporter(each, self._on_scrape) for each in settings.exporters]
        async with trio.open_nursery() as nursery:
            for exporter in self._exporters:
                nursery.start_soon(exporter.run)
            await self._sensors.run(settings.sensor_period, partial(self.update, Source.SENSORS))

    def replace(self, source: Source, values: Mapping[str, Value]) -> None:
        """Give all that a source says now; or raise `InputError`, and change nothing."""
        self.update(source, dict.fromkeys(self._layers[source]) | dict(values))

    def update(self, source: Source, changes: Changes) -> None:
        """Change some of a source's values. None uncovers what a lower source says."""
        changes = {name.lower(): value for name, value in changes.items()}
        layers = self._layers | {source: _given(self._layers[source] | changes)}
        merged = {name: value for each in layers.values() for name, value in each.items()}
        self._attributes.update(
            {name: merged.get(name) for name in changes}, urgent=source >= Source.SETTINGS
        )
        self._layers = layers

    def assign(self, changes: Changes) -> None:
        """A user's change, which lasts across restarts or else is refused."""
        before = self._layers[Source.USER]
        self.update(Source.USER, changes)
        try:
            self._state.save_attributes(
                {name: self._attributes.own[name] for name in self._layers[Source.USER]}
            )
        except StoreFull:
            self.replace(Source.USER, before)
            raise

    def _on_scrape(self, values: Changes) -> None:
        stale = {name: value for each in self._exporters for name, value in each.stale.items()}
        # Both values are known in between, so that no sample lacks the attribute.
        self._attributes.set_stale({**self._attributes.stale, **stale})
        self.update(Source.EXPORTERS, values)
        self._attributes.set_stale(stale)


def _given(values: Changes) -> dict[str, Value]:
    """The values that are set. `name` is left out, so that changing it is refused as a removal."""
    return {name: value for name, value in values.items() if value is not None and name != "name"}
