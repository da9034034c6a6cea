"""A real node's settings, addresses and key files."""

import socket
from ipaddress import ip_address

import pytest

from overlay.core.errors import InputError
from overlay.host.keyring import new_key, read_key_file, save_keyring
from overlay.host.network import addresses
from overlay.host.network.addresses import choose_ip, parse_host_port
from overlay.host.settings import load_settings
from overlay.keys.ring import Keyring


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path):
    file = tmp_path / "node.toml"
    file.write_text(
        'name = "file"\nbind = ":1"\nkey_file = "key"\n'
        "attributes = { a = 1, b = 1 }\noverlay.dht.replicas = 5\n"
    )
    environment = {"OVERLAY_NAME": "variable", "OVERLAY_BIND": ":2", "OVERLAY_JOIN": "a, [::1]:7"}
    settings = load_settings(file, environment, {"name": "flag", "attributes": {"b": 2}})
    assert (settings.name, settings.bind, settings.join) == ("flag", ":2", ("a", "[::1]:7"))
    assert settings.key_file == tmp_path / "key"
    assert settings.attributes == {"a": 1, "b": 2}
    assert settings.overlay.dht.replicas == 5


@pytest.mark.parametrize(
    ("environment", "flags", "message"),
    [
        ({"OVERLAY_MDNS": "perhaps"}, {}, "OVERLAY_MDNS"),
        ({"OVERLAY_BIND": "a:b"}, {}, "OVERLAY_BIND: .* is not an address"),
        ({}, {"join": ("127.0.0.1:70000",)}, "--join: .* is not an address"),
        ({}, {"join": ("127.0.0.256",)}, "--join: .* is not an address"),
        ({}, {"join": ("fe80::1%eth0]:1",)}, "--join: .* is not an address"),
        ({}, {"bind": "[fe80::1%a..b]:1"}, "--bind: .* is not an address"),
        ({}, {"bind": "fe80::1%" + "e" * 64}, "--bind: .* is not an address"),
        ({}, {"advertise": "0.0.0.0:7400"}, "--advertise: nothing can be sent"),
        ({}, {"name": "a\nb"}, "--name: "),
        ({}, {"attributes": {"name": "other"}}, "--attr: .* cannot be changed"),
    ],
)
def test_a_bad_setting_is_named_as_it_was_given(environment, flags, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, environment, flags)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("[::1]:7000", ("::1", 7000)),
        ("[::1]", ("::1", 7400)),
        ("[fe80::1%eth0.7]:1", ("fe80::1%eth0.7", 1)),
        ("2001:db8::1", ("2001:db8::1", 7400)),
        ("seed-1.example.org.", ("seed-1.example.org.", 7400)),
        (":0", ("", 0)),
    ],
)
def test_addresses_parse(text, place):
    assert parse_host_port(text) == place == parse_host_port(str(parse_host_port(text)))


@pytest.mark.parametrize("only", ["100.64.0.7", "203.0.113.7", "2001:db8::7"])
async def test_the_only_address_is_advertised_whatever_its_range(only, monkeypatch):
    ips = [ip_address(each) for each in ("127.0.0.1", "::1", "169.254.0.1", "fe80::1", only)]
    assert choose_ip(ips, socket.AF_UNSPEC) == ips[-1]
    monkeypatch.setattr(addresses, "_interface_ips", lambda: ips)
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as unbound:
        address = await addresses.advertised_address(unbound, None, ["127.0.0.1:1"])
    assert addresses.unpack_address(address)[0] == only


def test_a_bad_key_file_is_refused_without_being_quoted(tmp_path):
    (tmp_path / "key").write_text("# ours\nhunter2\n")
    with pytest.raises(InputError, match="line 2: not a key") as error:
        read_key_file(tmp_path / "key")
    assert "hunter2" not in str(error.value)


def test_a_key_file_holds_any_generation_that_an_order_can_carry(tmp_path):
    ring = Keyring((new_key(),), "source", generation=2**64 - 1)
    save_keyring(tmp_path / "key", ring)
    assert read_key_file(tmp_path / "key") == ring


def test_a_key_put_first_by_hand_does_not_pass_for_a_rotated_one(tmp_path):
    path = tmp_path / "cluster.key"
    save_keyring(path, Keyring((new_key(), new_key()), "source", generation=3))
    assert read_key_file(path).generation == 3
    header, first, second = path.read_text().splitlines()
    path.write_text("\n".join([header, second, first]))
    assert read_key_file(path).generation == 0
