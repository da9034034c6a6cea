"""Reads pages on loopback without stalling the nodes that run in the test's own thread."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import trio

from overlay import statedir
from tests.support.hosts import PATIENCE_S

HTTP = {"http": "127.0.0.1:0"}


def place_of(agent):
    return statedir.read_listening(agent.settings.state_dir)


async def get(place, path, **query):
    """The status and the text."""

    def fetch():
        with closing(HTTPConnection(*place, timeout=PATIENCE_S)) as connection:
            connection.request("GET", f"{path}?{urlencode(query)}")
            response = connection.getresponse()
            return response.status, response.read().decode()

    return await trio.to_thread.run_sync(fetch)
