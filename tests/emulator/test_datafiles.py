import re
from pathlib import Path

import pytest

from emulator.scenario import load
from emulator.scenario.datafiles import ChurnTrace, LatencyMatrix, MetricTrace
from overlay.core.errors import InputError
from overlay.files import csvfile
from overlay.files.inventory import Inventory
from overlay.files.tomltext import parse_toml

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"
S, MS = 1_000_000, 1_000


@pytest.fixture
def read(tmp_path):
    def read(kind, content):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return kind.read(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,cores,load,os\n007,8,0.5,2.6.32\nb,,12.25,é\n",
        "\ufeffName,Cores,Load,OS\r\n007,8,0.5,2.6.32\r\nb,,12.25,é",
        "sep=;\nname;cores;load;os;\n007;8;0,5;2.6.32;\n;;;;\nb;;12,25;é;\n",
        "name,cores,load,os\n# racks 1, 2, 3, 4\n007,8,0.5,2.6.32\n# new, too\nb,,12.25,é\n",
        "Our hosts, May\n\nos\tname\tcores\tload\n2.6.32\t007\t8\t0.5\né\tb\t\t12.25\n",
        '"name", "cores", "load", "os"\n# a note\n"007", "8", 0.5 , 2.6.32\n\nb,,12.25,é\n',
        "name;cores;load;os\n007;\uff18;\uff10\uff0c\uff15;2.6.32\nb;;\uff11\uff12,25;é\n",
    ],
)
def test_an_inventory_reads_the_same_however_it_was_saved(read, text):
    assert read(Inventory, text).hosts == {
        "007": {"cores": 8, "load": 0.5, "os": "2.6.32"},
        "b": {"load": 12.25, "os": "é"},
    }


def test_text_among_numbers_is_kept_with_a_warning(read):
    inventory = read(Inventory, "name,cores,site\na,8,x\nb,#REF!,y\nc,4,z\n")
    assert inventory.hosts["b"]["cores"] == "#REF!"
    [warning] = inventory.warnings()
    assert "'b' has the text '#REF!'" in warning


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["8 GB", "16 GB"], "has the text '8 GB'"),
        (["(1.5)", "3-"], "has the text '(1.5)'"),
        (["nancy", "NANCY"], "'nancy' and 'NANCY' look alike"),
        (["a", "\uff41"], "look alike"),
    ],
)
def test_a_column_that_would_mislead_a_query_gets_a_warning(read, cells, warning):
    [found] = read(Inventory, "name,x\na,{}\nb,{}\n".format(*cells)).warnings()
    assert warning in found


def test_a_file_in_decomposed_unicode_reads_as_if_it_were_typed(read):
    hosts = read(Inventory, "name,re\u0301gion\nze\u0301ro,Besanc\u0327on\n").hosts
    assert hosts == {"z\xe9ro": {"r\xe9gion": "Besan\xe7on"}}


def test_the_last_row_may_settle_how_the_first_is_read(read):
    assert read(Inventory, "name;x\na;1,024\nb;0,5\n").hosts == {"a": {"x": 1.024}, "b": {"x": 0.5}}


@pytest.mark.parametrize(
    ("limit", "size", "unit"),
    [("LINES_MAX", 3, "lines"), ("COLUMNS_MAX", 2, "cells"), ("CELLS_MAX", 6, "cells")],
)
def test_a_file_of_too_many_lines_or_cells_is_refused(read, monkeypatch, limit, size, unit):
    monkeypatch.setattr(csvfile, limit, size)
    assert len(read(Inventory, "name,x\r\na,1\r\nb,2\r\n").hosts) == 2
    with pytest.raises(InputError, match=f"more than {size} {unit}"):
        read(Inventory, "name,x,y\na,1,1\nb,2,2\nc,3,3\n")


def test_a_trace_that_misspells_a_host_gets_a_warning(tmp_path):
    (tmp_path / "hosts.csv").write_text("name\nash\nelm\n")
    (tmp_path / "load.csv").write_text("time_s,ELM\n0,1\n")
    (scenario := tmp_path / "s.toml").write_text(
        'duration = 60\nnodes = { inventory = "hosts.csv", metrics.x.trace = "load.csv" }'
    )
    [warning] = load(scenario).warnings()
    assert warning.startswith("nodes.metrics.x.trace: 'elm' and 'ELM' look alike")


def test_a_minus_sign_and_a_hint_for_excel_are_read(read):
    assert read(MetricTrace, "time_s,a\n0,\u22122.5\n").columns == {"a": [-2.5]}
    assert read(LatencyMatrix, "sep=;\n0;1\n1;0\n").round_trips == [[0, MS], [MS, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a = 1\r\nb =\xa02", "invisible no-break space"), ("a = 1\rb = 2", "lone carriage return")],
)
def test_toml_names_a_character_that_cannot_be_seen(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_toml(text, "file", "other advice")


@pytest.mark.parametrize(
    "form", ["{}a = 1", "[{}a]", "x = {{ {}a = 1 }}", "[{0:.80}a]\n{0:.80}a = 1"]
)
def test_toml_that_nests_deeply_is_refused(form):
    assert parse_toml(form.format("a." * 30), "file", "")
    with pytest.raises(InputError, match="the limit is 64 levels"):
        parse_toml(form.format("a." * 1000), "file", "")


def test_a_churn_trace_keeps_the_order_of_first_rows_and_sorts_sessions(read):
    trace = read(ChurnTrace, "node,up_s,down_s\nz,20,\na,0,5.5\nz,0,10\n")
    assert list(trace.sessions.items()) == [
        ("z", [(0, 10 * S), (20 * S, None)]),
        ("a", [(0, 5.5 * S)]),
    ]
    assert [trace.up_at(time * S) for time in (0, 6, 10, 99)] == [["z", "a"], ["z"], [], ["z"]]


@pytest.mark.parametrize("padding", ["", ",,"])
def test_a_gap_in_a_matrix_takes_the_reverse_direction_else_the_median(read, padding):
    rows = ["0,10,", "30,0,", "NaN,80,"]
    matrix = read(LatencyMatrix, "".join(f"{row}{padding}\n" for row in rows))
    expected = [[0, 10, 30], [30, 0, 80], [30, 80, 0]]
    assert matrix.round_trips == [[trip * MS for trip in row] for row in expected]


def test_a_metric_trace_starts_at_zero_and_repeats(read):
    trace = read(MetricTrace, "time_s,a,B\n160,3,\n100,1,2.5\n")
    assert (trace.times, trace.period) == ([0, 60 * S], 120 * S)
    assert trace.columns == {"a": [1, 3], "B": [2.5, None]}


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        (Inventory, "", "the file is empty"),
        (Inventory, "name,cores\n", "no rows of data"),
        (Inventory, "host,cores\na,1\n", "line 1: expected a header with name"),
        (Inventory, 'name",cores\na,1\n', "line 1: expected a header with name"),
        (Inventory, 'x,"a,name,b"\na,1\n', "line 1: expected a header with name"),
        (Inventory, 'name\tx\na\t"b"c\n', r"not valid CSV: '\t' expected"),
        (Inventory, "name,x,X\na,1,2\n", "line 1, column 'x': two columns have this name"),
        (Inventory, "name,x\na,1\na,2\n", "line 3: 'a' appears twice"),
        (Inventory, "name,x\n,1\n", "line 2, column 'name': empty"),
        (Inventory, "name,x\na,1,2\n", "line 2: expected 2 cells, found 3"),
        (Inventory, 'name,x\na,"1\nb,2\n', "line 2: not valid CSV"),
        (Inventory, 'name,x\na,"1,024"\n', "line 2, column 'x': '1,024' could be read in two"),
        (Inventory, "name;x\na;1.024\n", "'1.024' could be read in two ways"),
        (Inventory, "name,x\na,1\nTotal,1\n", "line 3: this looks like a row of totals"),
        (Inventory, "name,x\na,1\nname,x\n", "line 3: the header appears again"),
        (Inventory, "name\ncafé\n".encode("cp1252"), "line 2: not UTF-8"),
        (ChurnTrace, "node,up_s,down_s\na,9,3\n", "line 2: down_s is before up_s"),
        (ChurnTrace, "node,up_s,down_s\na,0,9\na,5,12\n", "line 3: the node is still up"),
        (ChurnTrace, "node,up_s,down_s\na,1h,2h\n", "column 'up_s': '1h' is not a number"),
        (LatencyMatrix, "0,1,2\n1,0,2\n", "must be square"),
        (LatencyMatrix, "a,b\n0,1\n1,0\n", "no header"),
        (LatencyMatrix, "0,-1\n1,0\n", "line 1, column 2: -1 is out of range"),
        (LatencyMatrix, "0,\n,0\n", "no round trip"),
        (MetricTrace, "time_s\n0\n", "add a column for each node"),
        (MetricTrace, "time_s,a\n0,1\n0,2\n", "line 3, column 'time_s': this time appears twice"),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(read, kind, content, message):
    with pytest.raises(InputError, match=rf"data\.csv: .*{re.escape(message)}"):
        read(kind, content)


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public data sets are not in ../shared")
def test_public_data_sets():
    hosts = Inventory.read(SHARED_DATA / "hosts/grid5000_2012.csv").hosts
    assert len(hosts) == 1195
    assert hosts["bordeplage-1"]["disk_gib"] == 60.7
    trips = LatencyMatrix.read(SHARED_DATA / "latency/seattle_99.csv").round_trips
    assert len(trips) == 99
    assert trips[0][6] == trips[6][0] > 0  # a gap
