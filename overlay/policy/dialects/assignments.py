"""The dialects of `key = value`, with sections in square brackets if they have any."""

import posixpath
import re
from dataclasses import replace

from overlay.policy.dialects.dialect import (
    CONTINUED,
    DOUBLE_QUOTED,
    Dialect,
    Include,
    first_word_lowered,
    groups,
    lowered,
    matches,
    plain,
    up_to_comment,
    words,
)

ANY_KEY = r"(?:[ \t]++|[^ \t])*?"  # a run of blanks is one step, or a long one is quadratic
_EQUALS = r"[ \t]*+=[ \t]*"
_SEARCH_PATH = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")

INI = Dialect(
    "ini",
    is_generic=True,
    comments=("#", ";"),
    indent_continues=True,
    value=up_to_comment("#;"),
    opens=r"\[(.*?)\]\s*(?:[#;].*)?",
    foreign=r"[!.%@]include",
    separator="=",
    opening="[%]",
    indent="",
    empty="either",
)

_ASSIGNMENTS = Dialect(
    "",
    comments=("#", ";"),
    key=ANY_KEY,
    gap=rf"{_EQUALS}|(?=[ \t]*+\Z)",
    foreign=r"\[",
    separator="=",
    indent="",
    empty="assigned",
    repeats="last wins",
)


# systemd.syntax(7) and systemd.unit(5)

_UNITS = "service socket timer mount automount swap path slice scope target"
_MANAGERS = {"system", "user"}


def _systemd_layers(path: str) -> list[list[str]]:
    """The unit or the daemon's file, and then its drop-ins."""
    directory, name = posixpath.split(path)
    if directory.endswith(".d") and name.rpartition(".")[2] not in _UNITS.split():
        directory, name = posixpath.split(directory.removesuffix(".d"))
    top, found, below = directory.partition("/systemd")
    directories = [directory]
    if found and top in _SEARCH_PATH:
        directories = [f"{each}/systemd{below}" for each in _SEARCH_PATH]
        if below[1:] in _MANAGERS:  # where `systemctl set-property` writes
            directories[:0] = [f"{each}/systemd{below}.control" for each in ("/etc", "/run")]
    stem, _, kind = name.rpartition(".")
    prefix, at, _ = stem.partition("@")
    units = [name, *([f"{prefix}@.{kind}"] if at else [])]
    families = [f"{prefix[: dash.end()]}.{kind}" for dash in re.finditer("-", prefix)][::-1]
    ranks = [units + families, [kind]] if kind in _UNITS.split() else [units]
    return [
        [f"{each}/{unit}" for unit in units for each in directories],
        [f"{each}/{owner}.d/*.conf" for rank in ranks for each in directories for owner in rank],
    ]


SYSTEMD = replace(
    _ASSIGNMENTS,
    name="systemd",
    paths=" ".join(f"*.{kind} *.{kind}.d/*" for kind in _UNITS.split() if kind != "path")
    + " systemd/*.conf systemd/*.conf.d/* systemd/*/*.path systemd/*/*.d/* systemd/network/*",
    spans=r"(?![ \t]*+[#;])(?:.*\\\r?\n(?:[ \t]*+[#;].*\n)*+)++.*\n?",
    continues=CONTINUED,
    opens=r"\[(.*)\]",
    foreign=r"\[|\.include",
    opening="[%]",
    valid_key=r"[\w.-]+",
    needs_section=True,
    lists=words(
        "ExecStart ListenStream ListenDatagram ListenSequentialPacket ListenFIFO OnCalendar"
    ),
    additive=words(
        "After Before Wants Requires Requisite BindsTo PartOf Upholds Conflicts OnFailure "
        "OnSuccess RequiresMountsFor"
    ),
    resets=True,
    layers=_systemd_layers,
)


# git-config(1)


def _git_section(name: str) -> str:
    """In the older form `[section.subsection]`, the case of both is ignored."""
    return first_word_lowered(name) if " " in name else name.lower().replace(".", " ", 1)


GIT = replace(
    _ASSIGNMENTS,
    name="git",
    paths="gitconfig .gitconfig git/config *.git/config .gitmodules",
    spans=r'(?:[^\n#;"\\]++|\\\r\n|\\[\s\S]|"(?:[^"\\\n]|\\\r\n|\\[\s\S])*+"?)++.*\n?',
    continues=CONTINUED,
    gap=rf"{_EQUALS}|(?=[ \t]*+(?:[#;]|\Z))",
    value=up_to_comment("#;", rf"{DOUBLE_QUOTED}|\\.", after_blank=False),
    opens=rf"\[([\w.-]+(?:[ \t]+{DOUBLE_QUOTED})?)\]\s*(?:[#;].*)?",
    opening="[%]",
    indent="\t",
    valid_key="[A-Za-z][A-Za-z0-9-]*",
    valid_value=r'(?:[^"\\]|\\[ntb"\\]|"(?:[^"\\]|\\[ntb"\\])*+")*+',
    value_hint="put it in double quotes, and double each backslash",
    needs_section=True,
    spell=lowered,
    spell_section=_git_section,
    includes={"path": Include(section="include")},
)


# MariaDB's "Configuring MariaDB with Option Files"; MySQL reads the same.

_SERVER_GROUPS = r"(?:mysqld|mariadbd?)(?:-[\d.]+)?|server|galera|client-server"
_CLIENT_GROUPS = "mysql(?:admin|check|dump|import|show)?|mariadb-[a-z]+"

MYSQL = replace(
    _ASSIGNMENTS,
    name="mysql",
    paths="my.cnf .my.cnf my.cnf.d/* mysql/*.cnf mysql/*.d/* conf.d/*.cnf",
    gap=rf"{_EQUALS}|(?:(?<=!include)|(?<=!includedir))[ \t]+|(?=[ \t]*+(?:#|\Z))",
    value=up_to_comment("#", after_blank=False),
    opens=r"\[([^\] \t][^\]]*)\].*",
    opening="[%]",
    empty="bare",
    never_bare=words("sql-mode secure-file-priv init-connect ft-stopword-file password"),
    valid_key=r"[\w.-]+",
    needs_section=True,
    spell=lambda key: lowered(key).replace("_", "-").removeprefix("loose-"),
    spell_section=lowered,
    alternatives=lambda name: re.sub("^(?:skip|disable|enable)-", "", name),
    additive=words(
        "plugin-load-add binlog-do-db binlog-ignore-db replicate-do-db replicate-ignore-db "
        "replicate-do-table replicate-ignore-table replicate-wild-do-table "
        "replicate-wild-ignore-table"
    ),
    peers=(_SERVER_GROUPS, "client|client-server|client-mariadb"),
    overlaps=lambda wide, narrow: wide.startswith("client") and matches(_CLIENT_GROUPS, narrow),
    mains=("my.cnf", "mariadb.cnf"),
    includes={"!include": Include(), "!includedir": Include(r".*\.cnf")},
)


# PostgreSQL's "Setting Parameters"

POSTGRESQL = replace(
    _ASSIGNMENTS,
    name="postgresql",
    paths="postgresql.conf postgresql.auto.conf postgresql/*/*/conf.d/* pgsql/*/conf.d/*",
    comments=("#",),
    key=r"[^ \t=#']*",
    gap=r"[ \t]*=?[ \t]*",
    value=up_to_comment("#", after_blank=False),
    foreign=r"\W",
    other_separator=" ",
    valid_key=r"[^\W\d]\w*(?:\.[^\W\d]\w*)?",
    valid_value=r"'(?:[^'\\]|\\.|'')*+'|[-+]?(?:0x[\da-fA-F]+|\d+)[a-zA-Z]*"
    r"|[-+]?\d*\.\d*(?:[eE][-+]?\d+)?|(?!\w+\.[^\W\d]\w*\Z)[^\W\d][\w.:/-]*",
    value_hint="put it in single quotes",
    spell=lowered,
    synonyms=groups("work_mem/sort_mem maintenance_work_mem/vacuum_mem"),
    named={"include": 0, "include_if_exists": 0, "include_dir": 0},
    mains=("postgresql.conf",),
    includes={
        "include": Include(),
        "include_if_exists": Include(),
        "include_dir": Include(r"[^.].*\.conf"),
    },
    last_file=("data_directory", "postgresql.auto.conf"),
)


# smb.conf(5)

SAMBA = replace(
    _ASSIGNMENTS,
    name="samba",
    paths="smb.conf samba/*.conf samba/*.d/*",
    spans=CONTINUED,
    continues=CONTINUED,
    opens=r"\[([^\]]*)\].*",
    foreign=r"(?i:\[|(?:copy|config *file) *=|(?:include|config *backend) *= *registry)",
    opening="[%]",
    spell=lambda key: "".join(key.lower().split()),
    spell_section=lambda name: re.sub("^globals$", "global", lowered(name)),
    synonyms=groups(
        "readonly/writeable/writable/writeok disablespoolss/enablespoolss autoservices/preload "
        "binddnsdir/binddnsdirectory browseable/browsable casesensitive/casesignames "
        "createmask/createmode defaultservice/default directorymask/directorymode forcegroup/group "
        "guestok/public guestonly/onlyguest hostsallow/allowhosts hostsdeny/denyhosts "
        "idmapgid/winbindgid idmapuid/winbinduid ldappasswdsync/ldappasswordsync "
        "lockdirectory/lockdir loglevel/debuglevel nbtclientsocketaddress/socketaddress "
        "path/directory preexec/exec preferredmaster/preferedmaster printable/printok "
        "printcapname/printcap printername/printer privatedir/privatedirectory "
        "rootdirectory/root/rootdir servermaxprotocol/maxprotocol/protocol "
        "serverminprotocol/minprotocol smb1unixextensions/unixextensions "
        "serversmbencrypt/smbencrypt timestamplogs/debugtimestamp vfsobjects/vfsobject"
    ),
    inverted=words("writeable writable writeok enablespoolss"),
    named={"include": 0},
    peers=("|global",),
    mains=("smb.conf",),
    includes={"include": Include()},
    includes_leave_sections_open=True,
)


# sysctl.d(5) and sysctl(8)


def _sysctl_layers(path: str) -> list[list[str]]:
    if (top := re.sub(r"/sysctl\.(?:conf|d/[^/]*)$", "", path)) == path:
        return []
    tops, last = (_SEARCH_PATH, "/etc") if top in _SEARCH_PATH else ((top,), top)
    return [[f"{each}/sysctl.d/*.conf" for each in tops], [f"{last}/sysctl.conf"]]


SYSCTL = replace(
    _ASSIGNMENTS,
    name="sysctl",
    paths="sysctl.conf sysctl.d/*",
    valid_key=r"\S+",
    spell=lambda key: plain(key).removeprefix("-").replace("/", ".").removeprefix("."),
    layers=_sysctl_layers,
)


# Files of variables that a shell reads. Any command in one could set anything.

_SHELL_QUOTED = rf"{DOUBLE_QUOTED}|'[^']*+'|`[^`]*+`|\$\([^()]*+\)|\\."
_SHELL_WORD = rf"(?:{_SHELL_QUOTED}|[^\s;&|<>()\"'`\\])*+"
_VARIABLE = r"(?:export[ \t]+)?[^\W\d]\w*"

SHELL = replace(
    _ASSIGNMENTS,
    name="shell",
    paths="etc/default/* sysconfig/* etc/sysconfig/*/ifcfg-* etc/environment etc/profile "
    "etc/os-release .profile .bash_profile *bashrc *.sh rc.local apache2/envvars",
    comments=("#",),
    spans=rf"(?s:[ \t]*+{_VARIABLE}={_SHELL_WORD}).*\n?",
    continues=CONTINUED,
    key=rf"{_VARIABLE}(?==)|[^ \t=]*",
    gap=r"=|[ \t]*",
    value=_SHELL_WORD,
    foreign=rf"(?!{_VARIABLE}={_SHELL_WORD}(?:[ \t]+#.*)?\Z|export(?:[ \t]+\w+)+\Z)",
    final=r"(?:exit|exec|return)\b.*",
    valid_key=_VARIABLE,
    spell=lambda key: plain(key).removeprefix("export "),
    sticky="export ",
    leading=".*",
    uses=r"\$\{?(\w+)",
)
GRUB = replace(
    SHELL,
    name="grub",
    refines="shell",
    paths="etc/default/grub etc/default/grub.d/*",
    layers=lambda path: [
        [(main := path.partition("/default/grub")[0] + "/default/grub")],
        [f"{main}.d/*.cfg"],
    ],
)

DIALECTS = (INI, SYSTEMD, GIT, MYSQL, POSTGRESQL, SAMBA, SYSCTL, GRUB, SHELL)
