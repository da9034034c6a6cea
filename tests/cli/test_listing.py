"""What hosts say about themselves stays text in every format."""

import pytest
import yaml

from overlay.cli.common import table
from overlay.cli.fleet.listing import list_hosts

ODD = ['"quoted"', "[bold]<b>", "\x1b[2J", "two\nlines", "=1+1", "yes", "007", "\U0001f30d\x85"]


def found(**hosts):
    listed = [{"name": name, "attributes": {"name": name, **rest}} for name, rest in hosts.items()]
    return {"hosts": listed, "complete": True}


class Inventory(yaml.SafeLoader):
    pass


Inventory.add_constructor("!unsafe", lambda loader, node: ("unsafe", loader.construct_scalar(node)))


@pytest.mark.parametrize("text", ODD)
def test_a_cell_is_one_printable_line(text):
    (line,) = table([text, 1])
    assert line.isprintable()


def test_an_inventory_keeps_types_and_gives_hosts_no_say_over_ansible():
    attributes = {f"odd{index}": text for index, text in enumerate(ODD)}
    attributes |= {"cores": 8, "tiny": 1e-7, "ansible_connection": "local", "address": "::1"}
    output = list_hosts(found(no={**attributes, "motd": "{{ 6 * 7 }}"}), "ansible", None)
    variables = {"name": "no", **attributes, "motd": ("unsafe", "{{ 6 * 7 }}")}
    hosts = yaml.load(output.text, Inventory)["all"]["hosts"]
    assert hosts == {"no": {"ansible_host": "::1", "overlay": variables}}


@pytest.mark.parametrize(
    ("style", "lines"), [("mpi", ["a slots=8", "b slots=1"]), ("mpich", ["a:8", "b:1"])]
)
def test_a_hostfile_gives_a_slot_to_each_core(style, lines):
    output = list_hosts(found(a={"cores": 8}, b={"cores": "many"}), style, None)
    assert (list(output.text), output.failure) == (lines, None)


@pytest.mark.parametrize("name", ["a slots=99", "a\nb", "-v", "web[1:9]", "{{x}}", "a:22"])
def test_a_name_that_is_no_host_name_is_left_out_and_reported(name):
    output = list_hosts(found(**{name: {}, "fine": {}}), "mpi", None)
    assert list(output.text) == ["fine slots=1"]
    assert repr(name) in output.failure


def test_a_table_shows_what_was_asked_about_or_else_what_was_chosen():
    hosts = found(a={"cores": 8, "site": "lyon", "rack": 3})
    assert next(list_hosts(hosts, "table", None, ["site"]).text).split() == [
        "NAME",
        "SITE",
        "CORES",
    ]
    assert list(list_hosts(hosts, "table", "Rack, gpus").text)[1].split() == ["a", "3", "-"]
