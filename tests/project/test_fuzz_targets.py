"""The parsers' fuzz targets still run, and their seeds show no fault."""

from importlib import import_module

import pytest

from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_pass(name):
    target = import_module(f"fuzz.targets.{name}")
    for seed in target.SEEDS:
        target.check(seed)
