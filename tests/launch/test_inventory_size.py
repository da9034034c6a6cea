"""A small file of hosts cannot ask for endless work."""

import tracemalloc

import pytest

from overlay.core.errors import InputError
from overlay.launch import hostlist


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(hostlist, "FILE_BYTES_MAX", 1 << 18)  # so much is allocated to read any

    def read(text, *variables):
        (path := tmp_path / "hosts").write_text(text)
        return hostlist.read_hosts(path, None, variables)

    return read


def numbered(pattern, count):
    return "".join(pattern.format(number, number + 1) for number in range(count))


def peak_mib(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] >> 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "text",
    [
        "h[1-1000]" + numbered(" a{}=1", 2000),
        "h[1:1000]" + numbered(" a{}=1", 2000),
        "web:\n hosts:\n  h[1:1000]:\n" + numbered("   a{}: 1\n", 2000),
    ],
    ids=["list", "INI", "YAML"],
)
def test_a_range_counts_as_all_that_it_stands_for(read, text):
    with pytest.raises(InputError, match="2,000,000 hosts and values"):
        read(text)


def test_a_host_is_in_at_most_256_groups(read):
    def nested(levels):
        return "[g0]\nh\n" + numbered("[g{1}:children]\ng{0}\n", levels - 1)

    assert len(read(nested(256))) == 1
    with pytest.raises(InputError, match="'h' is in more than 256 groups"):
        read(nested(257))


def test_a_groups_variables_are_not_copied_for_each_host(read):
    text = "h[1:500]\n[all:vars]\n" + numbered("a{}=1\n", 1000)
    assert read(text, "a7")[-1].node_arguments == ("--attr=a7=1",)
    assert peak_mib(lambda: read(text)) < 3


def test_yaml_merges_that_double_at_each_level_stay_small(read):
    merges = numbered("  v{1}: &v{1} {{<<: [*v{0}, *v{0}]}}\n", 17)
    text = f"all:\n vars:\n  v0: &v0 {{a: 1, b: 1}}\n{merges} hosts:\n  h: {{<<: *v17, b: 2}}\n"
    assert read(text, "a", "b")[0].node_arguments == ("--attr=a=1", "--attr=b=2")
    assert peak_mib(lambda: read(text)) < 2


def test_deep_yaml_is_refused(read):
    with pytest.raises(InputError, match="not valid YAML"):
        read("all: " + "[" * 100_000)


def test_a_group_that_cannot_name_a_file_has_no_file_of_variables(read, tmp_path):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "other.yml").write_text("ansible_port: 2")
    for group in ("g" * 300, "../other"):
        assert read(f"[{group}]\nh\n")[0].ssh_port is None
