"""Contacts that have failed. They are tried for ever, as a partition may be the cause."""

from itertools import islice

from overlay.core.backoff import Backoff
from overlay.core.contact import ADDRESS, BOOT, Contact, id_of
from overlay.core.runtime import SECOND
from overlay.membership.detector import FailureDetector

LOST_MAX = 32
RETRY_EVERY = 8 * SECOND
SEEK_ONE_IN = 4
"""So seldom is a witness asked too, unless relays are in use."""
STRANDED_FOR = 60 * SECOND


class Lost:
    __slots__ = ("_contacts", "_detector", "_endpoint", "_random", "_retries", "_stranded_until")

    def __init__(self, detector: FailureDetector) -> None:
        self._detector = detector
        self._endpoint = endpoint = detector.endpoint
        self._contacts: dict[int, Contact] = {}
        self._stranded_until = endpoint.runtime.now
        self._random = random = endpoint.runtime.stream("membership")
        self._retries = Backoff(endpoint.runtime, random, self._on_pause_end, SECOND, RETRY_EVERY)

    def __len__(self) -> int:
        return len(self._contacts)

    @property
    def _stranded(self) -> bool:
        """Whether we have lately lost most of the nodes that we knew."""
        outnumbered = len(self._contacts) > len(self._detector.table)
        return outnumbered and self._endpoint.runtime.now < self._stranded_until

    def add(self, contact: Contact) -> None:
        contacts, runtime = self._contacts, self._endpoint.runtime
        if len(contacts) == LOST_MAX:
            del contacts[self._random.choice(list(contacts))]  # the oldest may be the way back
        contacts[id_of(contact)] = contact
        self._stranded_until = runtime.now + STRANDED_FOR
        self._wait()

    def found(self, contact: Contact) -> bool:
        """A host was heard. True if it is the very boot that was lost."""
        lost = self._contacts.pop(id_of(contact), None)
        return lost is not None and lost[BOOT] == contact[BOOT]

    def retry(self, count: int) -> None:
        """Try those that have waited longest."""
        endpoint, detector = self._endpoint, self._detector
        for key in list(islice(self._contacts, count)):
            self._contacts[key] = contact = self._contacts.pop(key)
            detector.on_testing(contact)
            endpoint.greet(contact, tries=1)
            if not detector.table:
                detector.on_deaf([contact[ADDRESS]])
            elif endpoint.paths.relays() or not self._random.randrange(SEEK_ONE_IN):
                detector.seek(contact)

    def _on_pause_end(self) -> None:
        if self._contacts:
            self.retry(1)
            self._wait()

    def _wait(self) -> None:
        if self._stranded:
            self._retries.hasten()
        else:
            self._retries.wait()
