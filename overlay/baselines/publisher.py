"""Publishes a host's attributes on joining and then once a period, whether they changed or not."""

from collections.abc import Callable

from overlay.baselines.messages import Values
from overlay.core.attributes import Attributes
from overlay.core.runtime import Alarm
from overlay.membership.service import Membership

LIFETIME_PERIODS = 2.5
"""A record outlives one lost renewal."""


class Publisher:
    def __init__(
        self,
        membership: Membership,
        attributes: Attributes,
        period: int,
        publish: Callable[[Values, int], object],
    ) -> None:
        self._runtime = membership.runtime
        self._attributes = attributes
        self._period = period
        self._publish = publish
        self._alarm = Alarm(self._runtime, self._renew)
        membership.on_joined.append(self._on_joined)

    def _on_joined(self) -> None:
        self._renew()
        # Hosts that start together must not publish together for ever.
        self._alarm.set(
            self._runtime.now + self._runtime.stream("discovery").randint(1, self._period)
        )

    def _renew(self) -> None:
        self._alarm.set(self._runtime.now + self._period)
        self._publish(self._attributes.values, round(LIFETIME_PERIODS * self._period))
