from pathlib import Path

import pytest
from msgspec import Struct

from overlay.core.errors import InputError
from overlay.core.runtime import Duration
from overlay.files.config import Document, format_duration
from overlay.files.duration import parse_duration


class Peer(Struct):
    name: str
    wait: Duration = Duration(0)


class Retry(Struct, frozen=True):
    tries: int = 1
    pause: Duration = Duration(0)


class Config(Struct):
    port: int = 1
    label: str = ""
    key_file: Path | None = None
    peers: list[Peer] = []
    weights: dict[str, float] = {}
    retry: Retry = Retry()


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        (tmp_path / "node.toml").write_bytes(text.encode())
        document = Document(tmp_path / "node.toml")
        document.override(overrides)
        return document.convert(Config)

    return read


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(3, 3), (0.25, 0.25), ("250ms", 0.25), ("1.5 s", 1.5), ("5m", 300), ("48h", 172_800)],
)
def test_durations(written, seconds):
    assert parse_duration(written) == seconds * 1_000_000


@pytest.mark.parametrize("microseconds", [0, 1, 50, 250_000, 10_000_000, 10**13 + 1])
def test_a_duration_reads_back_as_it_was_written(microseconds):
    assert parse_duration(format_duration(microseconds)) == microseconds


@pytest.mark.parametrize("written", [-1, "-1s", "5M", "soon", "", True, float("inf"), 1e300, [1]])
def test_what_is_not_a_duration(written):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(written)


def test_a_file_saved_on_windows(read):
    assert read('\ufeffport = 7\r\nlabel = "é"\r\n') == Config(port=7, label="é")


def test_overrides_take_toml_or_bare_text_and_reach_entries_by_name(read):
    config = read(
        'peers = [{name = "a"}, {name = "b"}]',
        *("port=9", "label=x=y", "peers.b.wait=2s", 'weights."a.b"=0.5'),
    )
    assert config == Config(9, "x=y", None, [Peer("a"), Peer("b", 2_000_000)], {"a.b": 0.5})


def test_a_path_is_relative_to_the_file_unless_the_shell_can_see_it(read, tmp_path, monkeypatch):
    (tmp_path / "shell").mkdir()
    (tmp_path / "shell" / "key").touch()
    monkeypatch.chdir(tmp_path / "shell")
    assert read('key_file = "key"').key_file == tmp_path / "key"
    assert read("", "key_file=key").key_file == Path("key")
    assert read("", "key_file=other").key_file == tmp_path / "other"


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("prot = 1", [], "prot: unknown key; did you mean 'port'?"),
        ("tries = 2", [], "tries: unknown key; did you mean 'retry.tries'?"),
        ("retry = 2", [], "got 2; for the key, choose from: tries, pause"),
        ('port = "1"', [], "port: expected a whole number, got '1'"),
        ("weights.a = nan", [], "weights.a: expected a finite number"),
        ("peers = [{}]", [], "peers.1.name: this key is required"),
        ('peers = [{name = "a", wait = "x"}]', [], "peers.a.wait: 'x' is not a duration"),
        ("port = 1\nport = 2\n", [], "line 2"),
        ("port = " + "[" * 5000, [], "nested too deeply"),
        ("", ["port=high"], "port (from --set): expected a whole number"),
        ("port = 1", ["port.x.y=1"], "is not a table"),
        ('peers = [{name = "alpha"}]', ["peers.alpah.wait=1"], "did you mean 'alpha'?"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_the_file_the_place_and_the_cause(read, tmp_path, text, overrides, message):
    with pytest.raises(InputError) as caught:
        read(text, *overrides)
    assert str(caught.value).startswith(f"{tmp_path / 'node.toml'}: ")
    assert str(caught.value).count("node.toml") == 1
    assert message in str(caught.value)
