"""The operator's manual and the shipped settings file keep up with the code."""

import re
from pathlib import Path

import pytest
from msgspec import structs

from overlay.core.errors import InputError
from overlay.host.settings import HostSettings, load_settings
from overlay.settings import Settings

ROOT = Path(__file__).parents[2]


def test_the_manual_names_every_setting():
    manual = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")
    node, _, protocol = manual.partition("## Node settings")[2].partition("## Protocol settings")
    assert set(HostSettings.__struct_fields__) <= set(re.findall(r"`\[*(\w+)", node))
    keys = set()
    for table in structs.fields(Settings):
        inner = getattr(table.type, "__struct_fields__", None)
        keys |= {f"{table.name}.{key}" for key in inner} if inner else {table.name}
    assert keys <= set(re.findall(r"`([\w.]+?)(?:\.NAME)?`", protocol))


def test_the_shipped_settings_load_with_their_examples_switched_on(tmp_path):
    shipped = (ROOT / "deploy" / "node.toml").read_text(encoding="utf-8")
    switched_on = re.sub(r"(?m)^# (?=\[|\S+ = )", "", shipped)
    (tmp_path / "node.toml").write_text(switched_on)
    with pytest.raises(InputError, match=r"signers\.ops\.key: write the 64 hex digits"):
        load_settings(tmp_path / "node.toml", {}, {})
    (tmp_path / "node.toml").write_text(switched_on.replace("PASTE-YOUR-PUBLIC-KEY", "ab" * 32))
    settings = load_settings(tmp_path / "node.toml", {}, {})
    assert settings.key_file == tmp_path / "cluster.key"
    assert settings.join and settings.attributes and settings.exporters


def test_no_example_holds_a_key_that_could_be_pasted():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("deploy/*.*")]:
        assert not re.search(r'key = "[0-9a-fA-F]{64}"', page.read_text(encoding="utf-8")), page
