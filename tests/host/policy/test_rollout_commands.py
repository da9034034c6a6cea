"""Canaries, `--follow` and rollbacks, through the commands and on real files."""

import sqlite3
from contextlib import closing

from overlay.host.monitoring.metrics import build_registry
from overlay.host.policy.backups import Backups, Snapshot
from overlay.host.policy.keys import make_signing_key, public_text
from tests.cli.test_commands import document, run
from tests.host.test_policy_hosts import trusting
from tests.support.hosts import open_fleet, until
from tests.support.scraping import HTTP

ONE = 'name = "base"\nensure = [{ file = "/etc/app", key = "a", value = "1" }]'
TWO = """name = "base"
ensure = [
  { file = "/etc/app", key = "b", value = "2", mode = "0600" },
  { file = "/etc/new", content = "x" },
]"""


async def test_a_rollout_is_tried_followed_and_rolled_back(tmp_path, monkeypatch):
    key = make_signing_key(tmp_path / "signing.key")
    monkeypatch.setenv("OVERLAY_SIGNING_KEY", str(tmp_path / "signing.key"))
    roots = [tmp_path / f"root{number}" for number in range(2)]
    for name, text in {"one": ONE, "two": TWO}.items():
        (tmp_path / name).write_text(text)

    def have_it():
        return [(root / "etc" / "new").is_file() for root in roots]

    async with open_fleet(tmp_path) as fleet:
        for number, root in enumerate(roots):
            agent = await fleet.start(f"n{number}", policy=trusting(public_text(key), root), **HTTP)
            (root / "etc" / "app").write_text("a = 1\n")
        await fleet.settled()
        assert (await document(agent, "policy", "publish", f"{tmp_path}/one", "--follow"))[
            "kept"
        ] == 2

        nobody = await run(
            agent, "policy", "publish", f"{tmp_path}/two", "--canary=false", "--follow"
        )
        assert (nobody.exit_code, "no host has tried" in nobody.stderr) == (1, True)
        assert (await run(agent, "policy", "status", "--check")).exit_code == 1
        await document(agent, "policy", "rollout", "base", "--share=0%", "--follow", exit_code=1)
        await document(agent, "policy", "rollout", "base", "--share=0.001%", "--follow")
        assert sum(have_it()) == 1
        await document(agent, "policy", "rollout", "base", "--canary", 'name == "n1"', "--follow")
        assert have_it() == [False, True]

        (roots[0] / "etc" / "new").mkdir()
        failing = await run(agent, "policy", "rollout", "base", "--follow")
        assert (failing.exit_code, "base: n0: failed" in failing.stdout) == (1, True)
        named = {"policy": "base", "signer": public_text(key), "host": "n0"}
        metrics = build_registry(agent)
        await until(lambda: metrics.get_sample_value("overlay_policy_failed_host_info", named))
        await document(agent, "policy", "rollback", "base", "--follow")
        assert have_it() == [False, False]
        for app in (root / "etc" / "app" for root in roots):
            assert (app.read_text(), app.stat().st_mode & 0o777) == ("a = 1\n", 0o644)

        assert (await agent.handle.policies.publish(TWO, key, 1e-9)).turns_min
        assert (await agent.handle.policies.roll_out("base", key, 1e-10)).turns_min


def test_backups_of_the_first_format_gain_notes_which_keep_them(tmp_path):
    def change(count):
        with closing(Backups(tmp_path)) as backups:
            for _ in range(count):
                with backups.keeping("/f", Snapshot("file", content=b"old")):
                    pass

    change(2)
    with closing(sqlite3.connect(tmp_path / "backups.sqlite")) as database:
        database.executescript("DROP TABLE notes; PRAGMA user_version = 1;")
    with closing(Backups(tmp_path)) as backups:
        backups.set_note("p", 2, b"note")
        change(12)
        assert [each.id for each in backups.list()] == [1, 2, *range(6, 15)]
        assert (backups.snapshot(2).content, backups.notes("p")) == (b"old", [b"note"])
