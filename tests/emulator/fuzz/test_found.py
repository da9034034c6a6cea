"""Cases that the fault search found and shrank, one for each kind of fault. None may fail."""

from pathlib import Path

import pytest

from emulator.fuzz import check
from emulator.scenario import load

FOUND = Path(__file__).parent / "found"


@pytest.mark.parametrize("name", [path.stem for path in sorted(FOUND.glob("*.toml"))])
def test_a_case_that_once_failed_passes(name):
    assert check(load(FOUND / f"{name}.toml")).failures == ()
