"""The manual's links lead somewhere, and its lists keep up with the code."""

import re
from functools import cache
from pathlib import Path

import click
from markdown_it import MarkdownIt

from overlay import cli
from tests.support import manual

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = (each.attrGet("href") or each.attrGet("src") for each in inline)
    return [each for each in targets if each and "://" not in each]


def anchors(page):
    """As GitHub makes them."""
    parsed = tokens(page)
    titles = (
        parsed[at + 1].content for at, each in enumerate(parsed) if each.type == "heading_open"
    )
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def commands(group=cli.main, words=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield (*words, name), command


def test_every_link_leads_somewhere():
    found = [(page, link) for page in (README, *PAGES) for link in links(page)]
    assert len(found) > len(PAGES)
    assert [f"{page.name}: {link}" for page, link in found if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page():
    assert {str(page.relative_to(ROOT)) for page in PAGES} - set(links(README)) == set()


def test_every_command_is_listed():
    text = (DOCS / "reference/commands.md").read_text("utf-8")
    # The subcommands of `job attr` are left to its --help.
    names = {" ".join(words[:2]) for words, _ in commands()}
    assert [name for name in sorted(names) if not re.search(rf"`{name}\b", text)] == []


def test_every_option_is_described():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    described = set(re.findall(r"--[\w-]+", text))
    assert [
        (*words, option.name)
        for words, command in commands()
        for option in command.params
        if isinstance(option, click.Option)
        and not option.hidden
        and described.isdisjoint(option.opts + option.secondary_opts)
    ] == []


def test_every_shipped_scenario_is_listed():
    text = (DOCS / "reference/emulator/scenarios.md").read_text("utf-8")
    names = sorted(path.stem for path in (ROOT / "scenarios").rglob("*.toml"))
    assert [name for name in names if f"`{name}`" not in text] == []


def test_ci_can_place_every_command_of_the_readme_and_the_tutorial():
    script = (ROOT / ".ci" / "run").read_text("utf-8")
    targets = re.findall(r"(?m)^make (\w+)", README.read_text("utf-8"))
    assert sorted(targets) == sorted(re.findall(r"make_as_in_readme (\w+)", script))
    assert {step.host for step in manual.steps(README)} == {"host1", "host2"}
    assert {step.host for step in manual.steps(DOCS / "tutorial.md")} == set(manual.ADDRESSES)


def test_a_guide_begins_with_the_fleet_of_the_tutorial():
    first, *rest = manual.steps(DOCS / "guides/backup.md")
    assert first.commands.startswith("overlay keygen cluster.key")
    assert any("snapshot save" in step.commands for step in rest)
    assert not any("prometheus" in step.commands for step in rest)
