"""Debian's builds and stock files of the programs whose files policies edit.

`python -m tests.support.debian` unpacks them into a cache. Nothing is installed or started.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

PACKAGES = (
    "apache2 apache2-bin bind9 bind9-utils git haproxy isc-dhcp-server keepalived logrotate "
    "mariadb-client mariadb-common mariadb-server nginx nginx-common openssh-client openssh-server "
    "postgresql procps samba-common samba-common-bin sudo systemd"
)
UNPACKED = Path.home() / ".cache" / "overlay-tests" / f"debian-{crc32(PACKAGES.encode()):08x}"
_NEEDED = r"postgresql-\d+|.*-libs|mariadb-.*-core|lib(?!c6|c-|llvm|z3|perl|.*-perl$).*"


def unpack():
    plan = _output("apt-get", "install", "--simulate", "--no-install-recommends", *PACKAGES.split())
    missing = re.findall(r"(?m)^Inst (\S+)", plan)
    server = re.findall(r"postgresql-\d+", _output("apt-cache", "depends", "postgresql"))
    names = {*PACKAGES.split(), *server, *(each for each in missing if re.fullmatch(_NEEDED, each))}
    UNPACKED.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=UNPACKED.parent) as folder:
        _output("apt-get", "download", "-o", "APT::Sandbox::User=root", *names, cwd=folder)
        for package in Path(folder).glob("*.deb"):
            _output("dpkg-deb", "--extract", package, "tree", cwd=folder)
        Path(folder, "tree").rename(UNPACKED)


def copy_stock(root, copies):
    """Fill a root with stock files, given as `source` or `source:target`."""
    (root / "etc").mkdir(parents=True)
    for name in ("passwd", "group", "hosts", "ld.so.cache"):
        shutil.copy(f"/etc/{name}", root / "etc")
    for copy in copies.split():
        pattern, _, target = copy.partition(":")
        (source,) = UNPACKED.glob(pattern)
        (path := root / (target or pattern)).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, path)


def environment():
    """One in which the unpacked programs are found, and find their libraries."""
    places = "usr/sbin usr/bin usr/lib/postgresql/*/bin"
    libraries = "lib/*-linux-* usr/lib/*-linux-* usr/lib/*-linux-*/s[ay]* usr/libexec/*"
    return {
        "PATH": _joined(places) + ":" + os.defpath + ":/usr/sbin",
        "LD_LIBRARY_PATH": _joined(libraries),
        "DEBIAN": str(UNPACKED),
    }


def run_in(root, script):
    """Run a shell script with the root's /etc, an empty /run and /var, and no network."""
    mounts = f"mount -t tmpfs none /run; mount -t tmpfs none /var; mount --bind {root}/etc /etc"
    command = ["unshare", "--mount", "--net", "sh", "-ec", f"{mounts}; {script}"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    return subprocess.run(command, env=environment(), cwd=root, text=True, **options)


def _joined(globs):
    return ":".join(str(path) for glob in globs.split() for path in UNPACKED.glob(glob))


def _output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


if __name__ == "__main__" and not UNPACKED.exists():
    unpack()
