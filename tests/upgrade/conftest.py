"""The files here are named check_*.py, so `make test` leaves them to `.ci/run upgrade`."""

import pytest

from tests.support.release import unpack


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("release"))
