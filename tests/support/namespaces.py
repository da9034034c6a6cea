"""Hosts that are network namespaces on a private switch, with real processes in them.

Nothing here touches the machine's own interfaces: the switch has a namespace to itself.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.hosts import OVERLAY, PATIENCE_S, key_in

BEHIND_NAT = "192.168.1.2"


def unavailable(reason):
    """Skip, except in CI, which has promised to provide everything."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    return path or unavailable(f"{name} is not installed")


class Namespace:
    def __init__(self, network, label):
        self.network = network
        self.label = label
        self.name = f"{network.prefix}-{label}"
        self.router = None
        self._enter = (program("ip"), "netns", "exec", self.name)

    def run(self, *command, check=True, **options):
        done = subprocess.run(
            [*self._enter, *map(str, command)],
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE_S,
            **options,
        )
        assert not (check and done.returncode), done.stderr
        return done

    def spawn(self, *command, log):
        with log.open("a") as output:
            process = subprocess.Popen(
                [*self._enter, *map(str, command)], stdout=output, stderr=output
            )
        self.network.processes.append(process)
        return process

    def ip(self, *lines):
        self.run(program("ip"), "-batch", "-", input="\n".join(lines))

    def firewall(self, rules=""):
        self.run(program("nft"), "-f", "-", input=f"flush ruleset\n{rules}\n")

    def drop(self, match):
        self.firewall(
            f"table inet test {{ chain incoming {{ type filter hook input priority 0; "
            f"iifname eth0 {match} counter drop; }}; }}"
        )

    def start_node(self, *arguments, name=None):
        return NodeProcess(self, name or self.label, arguments)


class NodeProcess:
    def __init__(self, host, name, arguments):
        folder = host.network.folder
        self.host = host
        self.state_dir = folder / name
        self.log = folder / f"{name}.log"
        self.process = host.spawn(
            *(*OVERLAY, "node", "--name", name, "--state-dir", self.state_dir),
            *("--key-file", host.network.key_file, *arguments),
            log=self.log,
        )

    def ask(self, *arguments):
        """The JSON that a command prints, or an empty dict if it had no answer."""
        assert self.process.poll() is None, self.log.read_text()
        command = (*OVERLAY, *arguments, "--json", "--state-dir", self.state_dir)
        return json.loads(self.host.run(*command, check=False).stdout or "{}")

    def counts(self, nodes):
        return self.ask("status").get("fleet_nodes") == nodes

    def kill(self):
        self.process.kill()
        self.process.wait()


class Network:
    def __init__(self, folder):
        self.folder = folder
        self.prefix = f"overlay-test-{secrets.token_hex(4)}"
        self.key_file = key_in(folder)
        self.namespaces = []
        self.processes = []

    def add(self, label):
        namespace = Namespace(self, label)
        made = subprocess.run([program("ip"), "netns", "add", namespace.name], capture_output=True)
        if made.returncode:
            unavailable(f"cannot make a network namespace: {made.stderr.decode().strip()}")
        self.namespaces.append(namespace)
        namespace.ip("link set lo up")
        return namespace

    def host(self, label, address, switch=None):
        """A host whose only address is this one, with no default route."""
        host = self.add(label)
        self.plug(host, "eth0", address, switch or self.switch)
        return host

    def behind_nat(self, label, public_address):
        """A host on a private network, whose router gives each of its flows a random port."""
        router, home = self.host(f"r{label}", public_address), self.add_switch(f"s{label}")
        self.plug(router, "eth1", "192.168.1.1/24", home)
        inside = self.host(label, f"{BEHIND_NAT}/24", home)
        inside.router = router
        inside.ip("route add default via 192.168.1.1")
        router.run("tee", "/proc/sys/net/ipv4/ip_forward", input="1")
        router.firewall("""
            table ip nat {
                chain outward {
                    type nat hook postrouting priority 100
                    oifname eth0 masquerade fully-random
                }
            }""")
        return inside

    def add_switch(self, label):
        switch = self.add(label)
        switch.ip("link add name bridge0 up type bridge mcast_snooping 0")
        return switch

    def plug(self, host, device, address, switch):
        port = f"to-{host.label}"
        switch.ip(
            f"link add {port} type veth peer name {device} netns {host.name}",
            f"link set {port} master bridge0 up",
        )
        no_wait = " nodad" if ":" in address else ""
        host.ip(f"address add {address} dev {device}{no_wait}", f"link set {device} up")

    def remove(self):
        for namespace in self.namespaces:
            command = [program("ip"), "netns", "pids", namespace.name]
            for pid in subprocess.check_output(command).split():
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            subprocess.run([program("ip"), "netns", "delete", namespace.name], check=True)
        for process in self.processes:
            process.kill()
            process.wait()


@contextmanager
def open_network(folder):
    if os.geteuid() != 0:
        unavailable("network namespaces need root")
    network = Network(folder)
    try:
        network.switch = network.add_switch("switch")
        yield network
    finally:
        network.remove()
