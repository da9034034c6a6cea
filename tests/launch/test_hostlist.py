"""Host lists, MPI hostfiles and Ansible inventories are read rightly, or refused."""

import pytest

from overlay.cli.fleet.listing import list_hosts
from overlay.core.errors import InputError
from overlay.launch.hostlist import read_hosts
from overlay.launch.target import ListedHost

INI = r"""; staging
solo:2200 ansible_password=hunter2
[web]
web[01:05:2] rack=r1 db_pw=hunter2  # comment
cafe ansible_host=2001:db8::1 ansible_user=own
[db]
db-[a:b] ansible_ssh_host=10.0.0.9 community=hunter2
web01
[prod:children]
web
db
[prod:vars]
ansible_user=parent
ansible_port = 2222
[web:vars]
ansible_user=child
[db:vars]
ansible_user=early
ansible_ssh_common_args='-o ProxyJump=gate'
"""
YAML = """# staging
all:
  hosts:
    "solo:2200": {ansible_password: !vault hunter2}
  children:
    prod:
      vars: {ansible_user: parent, ansible_port: 2222}
      children:
        web:
          vars: {ansible_user: child}
          hosts:
            web[01:05:2]: {rack: !unsafe r1, db_pw: hunter2}
            cafe: {ansible_host: "2001:db8::1", ansible_user: own}
        db:
          vars: {ansible_user: early, ansible_ssh_common_args: -o ProxyJump=gate}
          hosts:
            db-[a:b]: {ansible_ssh_host: 10.0.0.9, community: hunter2}
            web01:
"""


def hosts_of(tmp_path, text, **options):
    (tmp_path / "hosts").write_bytes(text.encode())
    return read_hosts(tmp_path / "hosts", **options)


def test_a_host_list_gives_users_ports_names_and_attributes(tmp_path):
    text = (
        "\ufeff# Ann's rack\r\n\r\n  a\t\r\na # again, as in a node file\n"
        "ann@b.example:2222 name=B room='hall #2' slots=4 advertise=192.0.2.1:7400\n"
        "[2001:db8::1]:22\n2001:db8::2 tag=x#y"
    )
    b_arguments = ("--attr=room=hall #2", "--attr=slots=4", "--advertise=192.0.2.1:7400")
    assert hosts_of(tmp_path, text) == [
        ListedHost("a", "a", None, ()),
        ListedHost("B", "ann@b.example", 2222, b_arguments),
        ListedHost("2001:db8::1", "2001:db8::1", 22, ()),
        ListedHost("2001:db8::2", "2001:db8::2", None, ("--attr=tag=x#y",)),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "-oPort=1",
        "a;b",
        "$(a)",
        "[web",
        "n[3-1]",
        "n[1-99999999999]",
        "b,c",
        "b c",
        "b:0",
        "b:70000",
        "b x='y",
        "a:22",
        "b x=",
    ],
)
def test_a_bad_line_of_a_host_list_is_named(tmp_path, line):
    with pytest.raises(InputError, match="hosts: line 2: "):
        hosts_of(tmp_path, f"a\n{line}\n")


def logins(hosts):
    return [(host.destination, host.ssh_port, *host.node_arguments) for host in hosts]


def test_a_host_list_takes_slurm_ranges(tmp_path):
    hosts = hosts_of(tmp_path, "ann@n[08-10,3]:2222 rack=7\nr[1-2]c[1-2].lan,login\n")
    assert logins(hosts) == [
        *((f"ann@n{number}", 2222, "--attr=rack=7") for number in ("3", "08", "09", "10")),
        *((name, None) for name in ("r1c1.lan", "r1c2.lan", "r2c1.lan", "r2c2.lan", "login")),
    ]


def test_a_password_in_a_host_list_is_left_out(tmp_path):
    warnings = []
    hosts = hosts_of(tmp_path, "a ipmi_pass=x Password=y bypass=1", warn=warnings.append)
    assert logins(hosts) == [("a", None, "--attr=bypass=1")]
    assert "left out ipmi_pass, Password" in warnings[0]


@pytest.mark.parametrize(
    "text, format, expected",
    [
        ("a:32\nb:22\nc", None, [("a", None, 32), ("b", None, 22), ("c", None, None)]),
        ("a:2\na:4 user=ann name=x\na:1", None, [("a", None, 3), ("ann@a", None, 4)]),
        (
            "a slots = 4 port=2222 username=ann\nb slots=2\nb slots=2",
            None,
            [("ann@a", 2222, 4), ("b", None, 4)],
        ),
        (
            "a:22\nb:2222\nann@c:122",
            None,
            [("a", 22, None), ("b", 2222, None), ("ann@c", 122, None)],
        ),
        ("a:256", "mpi", [("a", None, 256)]),
        ("a:32", "list", [("a", 32, None)]),
    ],
)
def test_slots_are_told_from_ports(tmp_path, text, format, expected):
    assert logins(hosts_of(tmp_path, text, format=format)) == [
        (destination, port, *[f"--attr=slots={slots}"] * bool(slots))
        for destination, port, slots in expected
    ]


@pytest.mark.parametrize("text", ["a:222", "a:32\nb:2222"])
def test_a_number_that_could_be_either_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"line 1: .* --hosts-format list or mpi"):
        hosts_of(tmp_path, text)


@pytest.mark.parametrize("style", ["names", "mpi", "mpich", "ansible"])
def test_what_find_writes_is_read_back(tmp_path, style):
    found = {"hosts": [{"name": name, "attributes": {"cores": 32}} for name in ("a", "b")]}
    text = list_hosts(found, style, None).text
    hosts = hosts_of(tmp_path, text.decode() if style == "ansible" else "\n".join(text))
    assert [(host.destination, host.ssh_port) for host in hosts] == [("a", None), ("b", None)]


@pytest.mark.parametrize(
    "text", [INI, INI.replace("\n", "\r\n"), YAML], ids=["ini", "crlf", "yaml"]
)
def test_an_inventory_gives_logins_and_only_the_variables_asked_for(tmp_path, text):
    rack, jump = ("--attr=rack=r1",), ("-o", "ProxyJump=gate")
    assert hosts_of(tmp_path, text, variables=["rack"]) == [
        ListedHost("solo", "solo", 2200, ()),
        ListedHost("web01", "child@web01", 2222, rack, jump),
        ListedHost("web03", "child@web03", 2222, rack),
        ListedHost("web05", "child@web05", 2222, rack),
        ListedHost("cafe", "own@2001:db8::1", 2222, ()),
        ListedHost("db-a", "early@10.0.0.9", 2222, (), jump),
        ListedHost("db-b", "early@10.0.0.9", 2222, (), jump),
    ]
    warnings = []
    assert "hunter2" not in f"{hosts_of(tmp_path, text, warn=warnings.append)} {warnings}"
    with pytest.raises(InputError, match="every member could read 'db_pw'"):
        hosts_of(tmp_path, text, variables=["db_pw"])


def test_variables_beside_an_inventory_count(tmp_path):
    files = {
        "group_vars/all/login.yml": "ansible_user: ann\nansible_port: 1",
        "group_vars/all/vault.yml": "$ANSIBLE_VAULT;1.1;AES256\n00",
        "host_vars/b.yaml": "ansible_port: 3\nansible_ssh_private_key_file: b.key",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    warnings = []
    text = "[db]\na\nb:2\n[db:vars]\nansible_user=weaker"
    assert hosts_of(tmp_path, text, warn=warnings.append) == [
        ListedHost("a", "ann@a", 1, ()),
        ListedHost("b", "ann@b", 3, (), ("-i", "b.key")),
    ]
    assert "vault.yml is encrypted" in warnings[0]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("a ansible_connection=winrm", "host 'a': .* launch needs SSH"),
        ("a ansible_host='{{ hunter2 }}'", "ansible_host is a template"),
        ("a ansible_user='$(id)'", "is not a host"),
        ("a ansible_port=ssh", "is not a port"),
        ("a ansible_ssh_common_args='-o ProxyCommand=nc'", "move it to ~/.ssh/config"),
        ("a ansible_password=my hunter2", "line 1: expected KEY=VALUE"),
        ("[a:hostvars]", "line 1: a section is"),
        ("[a]\nh\n[b:vars]\nx=1", "'b' has no section"),
        ("[a:children]\nb\n[b:children]\na", "its own child"),
        ("[a]\nh[a:z][a:z][a:z][a:z][a:z][a:z]", "limit of 10,000"),
        ("[a]", "lists 0 hosts"),
        ("all: &a\n  children: {b: *a}", "its own child"),
        ("all:\n  hosts: [a, b]", "must be a mapping"),
        ("all:\n  hosts:\n    010:", "quote it"),
        ("all:\n  web:\n    hosts: a", "has 'web'"),
        ("all:\n  vars: {p: 'hunter2}", "line 2: not valid YAML"),
        ("plugin: aws_ec2", "ansible-inventory --list --yaml"),
        ("#!/bin/sh\ntrue", "never run"),
        ("$ANSIBLE_VAULT;1.1;AES256\n00", "encrypted"),
    ],
)
def test_an_inventory_that_cannot_be_followed_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        hosts_of(tmp_path, text)
    assert "hunter2" not in str(refusal.value)
