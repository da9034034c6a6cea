"""What a mistyped command is answered with."""

import click
import pytest
from click.testing import CliRunner

from overlay.cli import NEVER_SUGGESTED, main


def paths(group, above=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield (*above, name)
        if isinstance(command := group.get_command(context, name), click.Group):
            yield from paths(command, (*above, name))


def test_no_group_suggests_a_command_that_stops_or_deletes():
    dangerous = [path for path in paths(main) if path[-1] in NEVER_SUGGESTED]
    assert {("leave",), ("job", "remove"), ("keys", "retire")} < set(dangerous)
    for *groups, name in dangerous:
        result = CliRunner().invoke(main, [*groups, name[:-1] + "q"])
        assert result.exit_code == 2 and name not in result.stderr


@pytest.mark.parametrize("word", ["leader", "lease", "deleet"])
def test_a_word_near_a_dangerous_command_is_sent_to_the_help(word):
    assert "--help`" in CliRunner().invoke(main, [word]).stderr


def test_a_harmless_subcommand_is_still_suggested():
    assert "did you mean 'find'?" in CliRunner().invoke(main, ["service", "fnd"]).stderr
