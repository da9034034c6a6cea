"""The systemd unit and its recipes, and a node in a sandbox that hides paths from it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from overlay.host.policy.keys import make_signing_key, public_text
from tests.support.hosts import OVERLAY, wait_for
from tests.support.namespaces import program

DEPLOY = Path(__file__).parents[2] / "deploy"
UNIT, DROP_IN = ((DEPLOY / name).read_text() for name in ("overlay.service", "policies.conf"))

# From systemd.exec(5) and systemd.resource-control(5): each setting that hides no path, with the
# value that lifts it. A line that is in neither table has not been checked against the manual.
LIFTED_BY = {
    "CapabilityBoundingSet": "~",
    "DevicePolicy": "auto",
    "UMask": "0022",
    **dict.fromkeys(["ReadOnlyPaths", "ReadWritePaths", "RestrictAddressFamilies"], ""),
    **dict.fromkeys(["SystemCallArchitectures", "SystemCallFilter"], ""),
    **dict.fromkeys(["LockPersonality", "NoNewPrivileges", "ProtectControlGroups"], "no"),
    **dict.fromkeys(["ProtectHome", "ProtectKernelTunables", "ProtectSystem"], "no"),
    **dict.fromkeys(["RestrictNamespaces", "RestrictRealtime", "RestrictSUIDSGID"], "no"),
}
HIDING = {"PrivateDevices", "PrivateTmp", "ProtectKernelModules"}
NO_SANDBOX = re.compile(
    r"Type|User|Group|Exec.*|Restart.*|.*Sec|.*Directory.*|Environment|KillMode"
)


def with_recipe(title):
    recipe = DROP_IN.partition(f"# {title}:")[2].partition("\n\n")[0]
    assert recipe
    return DROP_IN + "".join(re.findall(r"(?m)^# (\w+=.*\n)", recipe + "\n"))


DROP_INS = {
    "plain": "",
    "policies": DROP_IN,
    "more paths": with_recipe("More paths"),
    "packages": with_recipe("Package manager"),
}


def sandbox(drop_in):
    service = UNIT.partition("[Service]")[2].partition("[Install]")[0]
    lines = re.findall(r"(?m)^(\w+)=(.*)$", service + drop_in)
    return {key: value for key, value in lines if not NO_SANDBOX.fullmatch(key)}


@pytest.mark.parametrize("drop_in", DROP_INS.values(), ids=DROP_INS)
def test_the_sandbox_hides_no_path(drop_in):
    settings = sandbox(drop_in)
    assert all(settings.pop(key, "no") == "no" for key in HIDING)
    assert settings["ProtectHome"] in ("read-only", "no")
    assert settings.keys() <= LIFTED_BY.keys()


def test_the_recipe_for_a_package_manager_lifts_every_restriction():
    assert sandbox(DROP_INS["packages"]) == LIFTED_BY | dict.fromkeys(HIDING, "no")


@pytest.mark.parametrize("drop_in", DROP_INS.values(), ids=DROP_INS)
def test_systemd_understands_every_line(tmp_path, drop_in):
    text = re.sub(r"(?m)^(Exec\w+)=\S+", rf"\1={sys.executable}", UNIT) + drop_in
    (unit := tmp_path / "overlay.service").write_text(text)
    command = [program("systemd-analyze"), "verify", "--recursive-errors=no", unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_removal_from_a_hidden_directory_fails(tmp_path):
    """The mounts are those that systemd makes for ProtectHome=yes and PrivateTmp=yes."""
    stand_ins = {"home": "systemd/inaccessible/dir", "tmp": "systemd-private-1-overlay-a/tmp"}
    key = public_text(make_signing_key(tmp_path / "signing.key"))
    (tmp_path / "node.toml").write_text(
        'bind = "127.0.0.1:0"\nhttp = "127.0.0.1:0"\nstate_dir = "state"\n'
        f'policy.signers.ops = {{ key = "{key}", paths = ["{tmp_path}"] }}\n'
    )
    for name, stand_in in stand_ins.items():
        (tmp_path / stand_in).mkdir(parents=True)
        (tmp_path / name).mkdir()
        (tmp_path / name / "authorized_keys").touch()
        removal = f'[[ensure]]\nfile = "{tmp_path / name}/authorized_keys"\nabsent = true'
        (tmp_path / f"{name}.toml").write_text(f'name = "{name}"\n{removal}')

    def policy(*words):
        command = [*OVERLAY, "policy", *words, "--state-dir", "state"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    script = "".join(f"mount --bind {source} {name} && " for name, source in stand_ins.items())
    command = [program("unshare"), "--mount", "sh", "-c", script + 'exec "$@"', "sh", *OVERLAY]
    with subprocess.Popen([*command, "node", "--config", "node.toml"], cwd=tmp_path) as node:
        try:
            for name in stand_ins:
                wait_for(lambda n=name: policy("publish", f"{n}.toml", "--key", "signing.key"))
            wait_for(lambda: policy("status").count("failed: ") == 2)
            assert f"sandbox hides {tmp_path}/home from the node" in policy("status")
        finally:
            node.kill()
