"""The `Runtime` of a real node: one UDP socket, on which everything is sealed."""

import errno
import logging
import socket
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from random import Random
from typing import Any

import trio

from overlay.core import wire
from overlay.core.contact import ADDRESS, Address, pack_address, unpack_address
from overlay.core.errors import InputError, Unreachable
from overlay.core.runtime import SECOND, Runtime
from overlay.host.network.addresses import HostPort, is_temporary
from overlay.host.network.pump import Pump, clock
from overlay.host.network.sealing import Refused, Sealer, WrongEpoch

SOCKET_BUFFER_BYTES = 4 << 20
BATCH = 64
FAULT_LOG_EVERY = 10 * SECOND
_SO_RCVBUFFORCE = 33

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Traffic:
    """What crossed the socket. Bytes include the envelope."""

    sent: int = 0
    sent_bytes: int = 0
    received: int = 0
    received_bytes: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """By reason: unsealed, replayed, wrong_epoch, send_failed, internal_error and so on."""


def bind_socket(host_port: HostPort) -> socket.socket:
    host = host_port.host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
    try:
        family, *_, address = socket.getaddrinfo(host, host_port.port, type=socket.SOCK_DGRAM)[0]
        with ExitStack() as on_failure:
            udp = on_failure.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            if family == socket.AF_INET6:
                udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
            udp.bind(address)
            on_failure.pop_all()
    except OSError as error:
        fix = "choose one of this host's addresses with --bind; use --advertise for any other"
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            fix = "choose another port with --bind"
        kind = Unreachable if is_temporary(error) else InputError
        raise kind(f"cannot listen on UDP {host_port}: {error.strerror}; {fix}") from None
    udp.setblocking(False)
    options = [socket.SO_SNDBUF, socket.SO_RCVBUF]
    if sys.platform == "linux":
        options.append(_SO_RCVBUFFORCE)  # passes net.core.rmem_max, given CAP_NET_ADMIN
    for option in options:
        with suppress(OSError):
            udp.setsockopt(socket.SOL_SOCKET, option, SOCKET_BUFFER_BYTES)
    if udp.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) < SOCKET_BUFFER_BYTES:
        log.info("to lose less in a burst, raise net.core.rmem_max to %d", SOCKET_BUFFER_BYTES)
    return udp


class UdpRuntime(Runtime):
    """Owns the socket. Once closed, it sends nothing and runs no timer."""

    def __init__(self, udp: socket.socket, sealer: Sealer) -> None:
        self._random = Random()
        self.traffic = Traffic()
        self.sealer = sealer
        self.closed = False
        self.receive: Callable[[bytes, Address], object] = lambda _frame, _source: None
        self.on_other_key: Callable[[bytes, Address, bytes], object] = lambda *_: None
        """Told of a frame that was sealed under a key that we accept, but do not use."""
        self.answers_at_source: Callable[[wire.Frame[Any], Address], bool] = lambda *_: False
        """Whether whoever sealed a frame hears only what is sent to where it came from."""
        self._socket = udp
        self._is_ipv6 = udp.family == socket.AF_INET6
        self._log_faults_from = 0
        self._trio = trio.lowlevel.current_trio_token()
        self._resources = ExitStack()
        self.pump = self._resources.enter_context(Pump.serving(udp, self))

    @property
    def address(self) -> Address:
        return self.sealer.address

    @property
    def now(self) -> int:
        return clock()

    def stream(self, service: str) -> Random:
        return self._random

    def close(self) -> None:
        self.closed = True
        self._resources.close()
        self._socket.close()

    def call_at(self, when: int, callback: Callable[[], object]) -> None:
        self.pump.call_at(when, self, callback)

    def call_after(self, delay: int, callback: Callable[[], object]) -> None:
        self.pump.call_at(clock() + delay, self, callback)

    def call_from_thread(self, callback: Callable[[], object]) -> None:
        with suppress(trio.RunFinishedError):
            self._trio.run_sync_soon(self.ring, callback)

    def send(self, address: Address, datagram: bytes) -> None:
        traffic, sealed = self.traffic, self.sealer.seal(address, datagram)
        try:
            traffic.sent_bytes += self._socket.sendto(sealed, _target(address, self._is_ipv6))
            traffic.sent += 1
        except OSError:
            traffic.dropped["send_failed"] += 1

    def ring(self, callback: Callable[[], object]) -> None:
        if not self.closed:
            try:
                callback()
            except Exception:
                self._on_fault("a timer")

    def drain(self) -> None:
        for _ in range(BATCH):
            try:
                datagram, host_port = self._socket.recvfrom(wire.DATAGRAM_BYTES_MAX + 1)
            except OSError:
                return
            self.pump.run_overdue_if_paused()
            if not self.closed:
                try:
                    self._deliver(datagram, _source(host_port[0], host_port[1]))
                except wire.Malformed as error:
                    self.traffic.dropped[error.reason] += 1
                except Exception:
                    self._on_fault("a datagram")

    def _deliver(self, datagram: bytes, source: Address) -> None:
        traffic = self.traffic
        traffic.received += 1
        traffic.received_bytes += len(datagram)
        try:
            frame, key = self.sealer.open(datagram, source)
        except Refused as refusal:
            traffic.dropped[refusal.reason] += 1
            if isinstance(refusal, WrongEpoch):
                inner = wire.peek(refusal.frame)
                at_source = self.answers_at_source(inner, source)
                self.send(source if at_source else inner.sender[ADDRESS], refusal.challenge)
            return
        if key != self.sealer.key:
            self.on_other_key(frame, source, key)
        self.receive(frame, source)

    def _on_fault(self, subject: str) -> None:
        self.traffic.dropped["internal_error"] += 1
        if self.now >= self._log_faults_from:
            self._log_faults_from = self.now + FAULT_LOG_EVERY
            log.exception("a bug in Overlay spoiled %s; the node carries on", subject)


_source = lru_cache(maxsize=4096)(pack_address)


@lru_cache(maxsize=4096)
def _target(address: Address, from_ipv6: bool) -> tuple[str, int]:
    host, port = unpack_address(address)
    return f"::ffff:{host}" if from_ipv6 and ":" not in host else host, port
