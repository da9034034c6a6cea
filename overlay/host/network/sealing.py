"""Encrypts and authenticates each datagram, and lets each be opened once.

    session (8) | epoch (2) | counter (6) | AES-256-GCM ciphertext | tag (16)

A session is drawn at each boot. Its key is HKDF-SHA256 of the cluster key and the session, and its
counter makes each nonce unique. A replay fails in one of three ways:

- The receiver keeps a window of the counters that it has seen in each session.
- To evict a window, it raises the epoch that it demands of that session. A live sender is told
  the new epoch by a challenge; a recording cannot follow.
- After a restart, the frame inside names a boot that is gone, and the endpoint does not act on it.
"""

import secrets
from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from overlay.core.contact import Address
from overlay.core.wire import DATAGRAM_BYTES_MAX, ENVELOPE_BYTES
from overlay.keys.ring import KEY_BYTES

WINDOW = 1024
WINDOWS_MAX = 16_384
CIPHERS_MAX = 1024
CHALLENGES_MAX = 16_384

_SESSION = slice(0, 8)
_GROUP = slice(0, 2)
"""Sessions that begin alike share an epoch, which bounds the table of epochs."""
_NONCE = slice(4, 16)
_HEADER_BYTES = 16
_COUNTER_BITS = 48
_COUNTER_MASK = 2**_COUNTER_BITS - 1
_WINDOW_MASK = 2**WINDOW - 1
_EPOCH_MAX = 2**16 - 1
_CHALLENGE = b"\xc1"
"""No msgpack value, and so no frame, begins with this byte."""
_PURPOSE = b"overlay datagram 1"

T = TypeVar("T")


class Refused(Exception):
    """The datagram must not reach the node."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class WrongEpoch(Refused):
    """A member sealed this, but it may be a replay. Its sender is due a challenge."""

    def __init__(self, frame: bytes, challenge: bytes) -> None:
        super().__init__("wrong_epoch")
        self.frame = frame
        self.challenge = challenge


class _Window:
    __slots__ = ("epoch", "highest", "seen")

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.highest = 0
        self.seen = 0

    def admit(self, counter: int) -> bool:
        ahead = counter - self.highest
        if ahead > 0:
            self.seen = (self.seen << ahead | 1) & _WINDOW_MASK if ahead < WINDOW else 1
            self.highest = counter
            return True
        if -ahead >= WINDOW or self.seen >> -ahead & 1:
            return False
        self.seen |= 1 << -ahead
        return True


class Sealer:
    def __init__(
        self, keys: Sequence[bytes], address: Address, windows_max: int = WINDOWS_MAX
    ) -> None:
        self.address = address
        """The advertised address, under which peers file our challenges."""
        self._session = secrets.token_bytes(_SESSION.stop)
        self._counter = secrets.randbits(_COUNTER_BITS - 1)  # a guard against equal sessions
        self._windows_max = windows_max
        self._windows: OrderedDict[bytes, _Window] = OrderedDict()
        self._epochs: Counter[bytes] = Counter()
        self._challenges: OrderedDict[Address, tuple[int, int]] = OrderedDict()
        """The epoch that a peer demands, and our counter when it said so."""
        self.set_keys(keys)

    def set_keys(self, keys: Sequence[bytes]) -> None:
        """Seal with the first, and open with any."""
        self._own = {key: _cipher(key, self._session) for key in keys}
        self._ciphers: OrderedDict[bytes, tuple[bytes, AESGCM]] = OrderedDict()
        self.key = keys[0]

    def seal(self, address: Address, frame: bytes) -> bytes:
        self._counter = sequence = self._counter + 1
        if address in self._challenges:
            sequence |= self._challenges[address][0] << _COUNTER_BITS
        header = self._session + sequence.to_bytes(8)
        return header + self._own[self.key].encrypt(header[_NONCE], frame, None)

    def open(self, datagram: bytes, source: Address = b"") -> tuple[bytes, bytes]:
        """The frame, and the cluster key that it was sealed under. Raises `Refused`."""
        if not ENVELOPE_BYTES < len(datagram) <= DATAGRAM_BYTES_MAX:
            raise Refused("unsealed")
        session = datagram[_SESSION]
        frame, key = self._decrypt(session, datagram[_NONCE], datagram[_HEADER_BYTES:])
        if frame.startswith(_CHALLENGE):
            self._on_challenge(frame, source)
            raise Refused("challenge")
        sequence = int.from_bytes(datagram[_SESSION.stop : _HEADER_BYTES])
        window = self._windows.get(session) or self._new_window(session)
        if sequence >> _COUNTER_BITS != window.epoch:
            epoch = min(window.epoch, _EPOCH_MAX).to_bytes(2)
            raise WrongEpoch(frame, _CHALLENGE + datagram[:_HEADER_BYTES] + epoch + self.address)
        if not window.admit(sequence & _COUNTER_MASK):
            raise Refused("replayed")
        return frame, key

    def _decrypt(self, session: bytes, nonce: bytes, sealed: bytes) -> tuple[bytes, bytes]:
        usual, cipher = self._ciphers.get(session, (None, None))
        if usual and cipher:
            try:
                return cipher.decrypt(nonce, sealed, None), usual
            except InvalidTag:
                pass  # its sender may have moved to another key
        for key in self._own:
            if key != usual:
                cipher = _cipher(key, session)
                try:
                    frame = cipher.decrypt(nonce, sealed, None)
                except InvalidTag:
                    continue
                _put(self._ciphers, session, (key, cipher), CIPHERS_MAX)
                return frame, key
        raise Refused("unsealed")

    def _new_window(self, session: bytes) -> _Window:
        if len(self._windows) == self._windows_max:
            evicted, _ = self._windows.popitem(last=False)
            self._epochs[evicted[_GROUP]] += 1
        window = self._windows[session] = _Window(self._epochs[session[_GROUP]])
        return window

    def _on_challenge(self, challenge: bytes, source: Address) -> None:
        """Heed it only if it quotes a header that we sent after that peer's last challenge."""
        header, rest = challenge[1 : 1 + _HEADER_BYTES], challenge[1 + _HEADER_BYTES :]
        epoch, address = int.from_bytes(rest[:2]), rest[2:]
        _, heeded_at = self._challenges.get(address, (0, 0))
        if header[_SESSION] == self._session and int.from_bytes(header) & _COUNTER_MASK > heeded_at:
            for each in filter(None, (address, source)):  # behind NAT, only the source is of use
                _put(self._challenges, each, (epoch, self._counter), CHALLENGES_MAX)


def _put(table: OrderedDict[bytes, T], key: bytes, value: T, size_max: int) -> None:
    """As in cachetools' FIFOCache, whose look-ups would take a third of the time to open."""
    table[key] = value
    table.move_to_end(key)
    if len(table) > size_max:
        table.popitem(last=False)


def _cipher(key: bytes, session: bytes) -> AESGCM:
    return AESGCM(HKDF(SHA256(), KEY_BYTES, salt=session, info=_PURPOSE).derive(key))
