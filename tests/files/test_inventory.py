"""Ranges of hosts in an inventory."""

import pytest

from overlay.core.errors import InputError
from overlay.files.inventory import Inventory


def hosts_of(tmp_path, *names):
    rows = "".join(f'"{name}",{number}\n' for number, name in enumerate(names))
    (tmp_path / "hosts.csv").write_text("name,row\n" + rows)
    return Inventory.read(tmp_path / "hosts.csv").hosts


@pytest.mark.parametrize(
    "written, names",
    [
        ("node[098-100]", ["node098", "node099", "node100"]),
        ("n[9-10,12].lan", ["n9.lan", "n10.lan", "n12.lan"]),
        ("r[1-2]n[0-4/4], login", ["r1n0", "r1n4", "r2n0", "r2n4", "login"]),
        ("[2001::1]", ["[2001::1]"]),
        ("web [old], lyon", ["web [old], lyon"]),
    ],
)
def test_a_range_stands_for_hosts_alike(tmp_path, written, names):
    expected = [*((name, {"row": 0}) for name in names), ("last", {"row": 1})]
    assert list(hosts_of(tmp_path, written, "last").items()) == expected


@pytest.mark.parametrize(
    "written, cause",
    [
        ("n[1-3]", "'n2' appears twice"),
        *((each, "not a range") for each in ("m[3-1]", "m[1-", "m[01:03]", "m[01-100]", "m[1][a]")),
        ("m[1-9999][1-9999]", "limit of 1,000,000"),
    ],
)
def test_a_bad_range_is_refused(tmp_path, written, cause):
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        hosts_of(tmp_path, "n2", written)
