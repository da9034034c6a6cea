"""Calls the API of the node that runs on this host.

Standard library only, so that a command starts quickly. Even `http.client` takes a quarter of a
command's time to import, so requests go out as HTTP/1.0, whose answer is all that follows the head.
Failures are the errors of `overlay.core.errors`, with the node's own message where it gave one.
"""

import json
import select
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

from overlay import statedir
from overlay.core.errors import InputError, NotFound, OverlayError, Unreachable

WAIT_S = 30
"""For a node that is starting or joining."""
WAIT_S_MAX = 300
LAUNCH_GRACE_S = 1
"""A node that was launched a moment ago has not yet had time to say that it is starting."""
ANSWER_TIMEOUT_S = 120
STATUS_TIMEOUT_S = 15
"""A status asks no other host, so a node that takes longer is frozen."""
CHECK_EVERY_S = 10
QUIET_S = 2
POLL_S = 0.02
_STATUS = ("status",)

_ERRORS: dict[int, type[OverlayError]] = {
    400: InputError,
    401: Unreachable,
    404: NotFound,
    413: InputError,
    431: InputError,
    503: Unreachable,
}


class Client:
    """With no `state_dir`, it takes the user's own node, or else the system's."""

    def __init__(
        self,
        state_dir: Path | None = None,
        wait_s: int = WAIT_S,
        on_slow: Callable[[], object] = lambda: None,
    ) -> None:
        self._directories = (
            [state_dir] if state_dir else [statedir.default_state_dir(), statedir.SYSTEM_STATE_DIR]
        )
        self.wait_s = wait_s
        self.on_slow = on_slow
        """Told when an answer is long in coming."""

    def call(self, method: str, *path: str, **arguments: object) -> Any:
        """The JSON answer of `/v1/PATH`. Arguments that are None are left out."""
        with self._request(method, path, arguments) as response:
            return json.load(response)

    def stream(self, *path: str, **arguments: object) -> Iterator[Any]:
        """Each JSON line of `/v1/PATH`, for as long as the node runs."""
        with self._request("GET", path, arguments) as response:
            for document in map(json.loads, response):
                if "error" in document:
                    raise _ERRORS.get(document["status"], OverlayError)(document["error"])
                yield document
        raise Unreachable("the node has stopped")

    @contextmanager
    def _request(
        self, method: str, path: tuple[str, ...], arguments: dict[str, object]
    ) -> Iterator[BinaryIO]:
        """Gives the body of the answer."""
        target, body = _encode(method, path, arguments)
        address, token = self._wait_for_node()
        head = (
            f"{method} {target} HTTP/1.0\r\n"
            f"Authorization: Bearer {token}\r\n"
            f"Prefer: wait={self.wait_s}\r\n"
            "Content-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        timeout_s = STATUS_TIMEOUT_S if path == _STATUS else ANSWER_TIMEOUT_S
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        try:
            with socket.socket(family) as connection, connection.makefile("rb") as response:
                connection.settimeout(self.wait_s + timeout_s)
                connection.connect(address)
                connection.sendall(head.encode() + body)
                if not select.select([connection], [], [], QUIET_S)[0]:
                    self.on_slow()
                    if path != _STATUS:
                        self._wait_while_alive(connection)
                _read_head(response)
                yield response
        except (OSError, ValueError) as error:
            raise Unreachable(
                f"the node at {address[0]} port {address[1]} did not answer: {error}; "
                "check that it is not suspended, and see its log"
            ) from None

    def _wait_while_alive(self, connection: socket.socket) -> None:
        """A serial or voluntary echo may take hours. The node ends it by its own deadline."""
        while not select.select([connection], [], [], CHECK_EVERY_S)[0]:
            Client(self._directories[0], wait_s=0).call("GET", *_STATUS)

    def finds_node(self) -> bool:
        """Whether one is listening now, and lets this user call it."""
        try:
            return self._locate() is not None
        except OSError:
            return False

    def stops_within(self, seconds: float) -> bool:
        """Wait for the end of the node that was last called."""
        deadline = time.monotonic() + seconds
        while self._locate():
            if time.monotonic() > deadline:
                return False
            time.sleep(POLL_S)
        return True

    def _wait_for_node(self) -> tuple[tuple[str, int], str]:
        began = time.monotonic()
        try:
            while not (found := self._locate()):
                starting = any(map(statedir.is_starting, self._directories))
                patience_s = self.wait_s if starting else min(self.wait_s, LAUNCH_GRACE_S)
                if time.monotonic() - began >= patience_s:
                    raise self._no_node(starting)
                time.sleep(POLL_S)
        except PermissionError as error:
            raise Unreachable(
                f"{error.filename}: {error.strerror}; run this as the node's user, "
                "or join the group that owns its state directory"
            ) from None
        except OSError as error:
            raise Unreachable(f"{error.filename}: {error.strerror}; check --state-dir") from None
        return found

    def _locate(self) -> tuple[tuple[str, int], str] | None:
        for directory in self._directories:
            if address := statedir.read_listening(directory):
                self._directories = [directory]
                return address, statedir.read_token(directory)
        return None

    def _no_node(self, starting: bool) -> Unreachable:
        searched = " or ".join(map(str, self._directories))
        if starting:
            return Unreachable(
                f"{searched}: the node is still starting, or has `http` off; see its log"
            )
        return Unreachable(
            f"{searched}: no node is running there; start one with `overlay node`, or name its "
            f"state directory with --state-dir or {statedir.ENVIRONMENT_VARIABLE}"
        )


def _read_head(response: BinaryIO) -> None:
    """Raise the node's refusal, if that is its answer."""
    if not (first := response.readline().decode()):
        raise ConnectionError("it closed the connection")
    _, status, reason = first.split(" ", 2)
    while response.readline().strip():
        pass
    if int(status) >= 400:
        answer = json.loads(response.read() or "{}")
        kind = _ERRORS.get(int(status), OverlayError)
        error = kind(answer.get("error", f"the node refused: {reason.strip()}"))
        error.code = answer.get("code")
        raise error


def _encode(method: str, path: tuple[str, ...], arguments: dict[str, object]) -> tuple[str, bytes]:
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        target = "/".join(["/v1", *(quote(part, safe="") for part in path)])
        if method in ("GET", "DELETE"):
            return f"{target}?{urlencode(given)}", b""
        return target, json.dumps(given, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        raise InputError("an argument is not UTF-8 text; check the terminal's locale") from None
