"""For each program: its stock files, things that people do to them, and edits to try on top.

An edit is `FILE > SECTION > KEY = VALUE | VALUE @ PATTERN`, where FILE is a key of `files` and the
sections are optional. The value `-` asserts absence. The pattern finds the key's values in the
program's own report, of which the last counts. A value may have its form there after `~`.
An edit that starts with `?` may be refused even on the stock files.
"""

from typing import NamedTuple


class Program(NamedTuple):
    stock: str
    files: dict[str, str]
    report: str
    """A script that fails if the program refuses its files."""
    habits: list[tuple[str, str]]
    """Text to add to the end of a file."""
    edits: list[str]
    setup: str = ""


SSHD = Program(
    "usr/share/openssh/sshd_config:etc/ssh/sshd_config etc/ssh/sshd_config.d",
    {
        "main": "ssh/sshd_config",
        "early": "ssh/sshd_config.d/10-a.conf",
        "late": "ssh/sshd_config.d/50-b.conf",
        "unread": "ssh/sshd_config.d/c",
    },
    "mkdir /run/sshd; sshd -T -h /etc/key; sshd -T -h /etc/key -C user=ann | sed 's/^/ann /'",
    [
        ("early", "passwordauthentication=yes\n"),
        ("late", "ChallengeResponseAuthentication yes # PAM\nAllowUsers eve\n"),
        ("main", "Match User git\n  X11Forwarding no\nMatch All\nPasswordAuthentication yes\n"),
        ("main", "Match=User ann\n\tMaxSessions 3\n\tPasswordAuthentication yes\n"),
        ("late", "Match user a*,bob\nMaxSessions 4\n"),
    ],
    [
        "main > PasswordAuthentication = no | - @ ^passwordauthentication (no)",
        "late > PasswordAuthentication = no @ ^passwordauthentication (.*)",
        "?unread > PasswordAuthentication = no @ ^passwordauthentication (.*)",
        "main > KbdInteractiveAuthentication = no @ ^kbdinteractiveauthentication (.*)",
        "main > Match User ann > MaxSessions = 7 @ ^ann maxsessions (.*)",
        "main > AllowUsers = ann | - @ ^allowusers (.*(?:\\nallowusers .*)*)",
        "main > Subsystem = backup /bin/true @ ^subsystem (backup.*?) *$",
        "?early > Subsystem = sftp /bin/true @ ^subsystem (sftp.*?) *$",
        "?main > Match User ann > Port = 2 @ ^ann port (.*)",
    ],
    setup="ssh-keygen -q -t ed25519 -N '' -f /etc/key",
)

SSH = Program(
    "etc/ssh/ssh_config etc/ssh/ssh_config.d",
    {"main": "ssh/ssh_config", "extra": "ssh/ssh_config.d/a.conf"},
    "ssh -G -F /etc/ssh/ssh_config db1",
    [
        ("extra", "Host db* !db2\n  User old\n"),
        ("extra", "Port 7\n"),
        ("main", "    user=all\nHost web db1\n    Port 8\n"),
    ],
    [
        "main > Host db1 > User = ann @ ^user (.*)",
        "main > Host db1 > HashKnownHosts = no @ ^hashknownhosts (.*)",
        "extra > Host db1 > Port = 9 @ ^port (.*)",
    ],
)

NGINX = Program(
    "etc/nginx",
    {"main": "nginx/nginx.conf", "extra": "nginx/conf.d/a.conf", "site": "nginx/sites-enabled/s"},
    "mkdir -p /var/log/nginx /var/lib/nginx; nginx -T",
    [
        ("extra", "server_tokens off;\nlog_format old '$status';\naccess_log /dev/null old;\n"),
        (
            "site",
            "server # two\n{ server_name a b; autoindex on; location ~ /* { return 200 a#b; }}",
        ),
    ],
    [
        r"main > http > server_tokens = on | - @ ^\s*server_tokens (\w+);",
        r"?extra > gzip = off @ ^\s*gzip (\w+);",
        r"main > http > log_format = timed $request_time @ log_format (timed.*);",
        r"?main > http > access_log = /dev/null timed @ access_log (.*timed);",
        r"?extra > log_format = - @ ^log_format (.*);",
        r"extra > log_format = new $status @ ^log_format (new.*);",
        r"site > server[server_name=b] > autoindex = - @ autoindex (\w+);",
        r"site > server > location / > expires = 1h @ expires (\w+);",
        r"?main > http > server > root = - @ ^\s*root (.*);",
    ],
    setup="ln -s ../sites-available/default /etc/nginx/sites-enabled/s",
)

APACHE = Program(
    "etc/apache2",
    {
        "main": "apache2/apache2.conf",
        "extra": "apache2/conf-enabled/a.conf",
        "ports": "apache2/ports.conf",
    },
    "mkdir -p /var/www/html /var/log/apache2 /var/run/apache2; . /etc/apache2/envvars; "
    "apache2 -t -D DUMP_CONFIG -D DUMP_RUN_CFG",
    [
        ("extra", "timeout \\\n  7\n"),
        ("extra", "<IfModule mod_info.c>\n  KeepAlive Off\n</IfModule>\n"),
        ("extra", '<Directory "/var/www">\n  AllowOverride All\n</Directory>\n'),
        ("main", "# no more \\\nTimeout 8\n"),
    ],
    [
        r"main > Timeout = 30 | - @ (?i)^\s*timeout +(\d+)",
        r"main > KeepAlive = On @ ^\s*KeepAlive (\w+)",
        r"extra > MaxKeepAliveRequests = 5 @ ^MaxKeepAliveRequests (.*)",
        r"ports > Listen = 8080 @ ^Listen (8.*)",
        r"main > Directory /var/www > AllowOverride = Limit @ /www/?\"?>[^<]*AllowOverride (\w+)",
        r"main > LogFormat = %h tiny @ (?s)%O. common.*^LogFormat (%h tiny)",
    ],
    setup="cd /etc/apache2; echo 'ServerName a' >> apache2.conf; "
    "for m in mpm_event authz_core info; do "
    'sed "s|/usr/lib|$DEBIAN&|" mods-available/$m.load > mods-enabled/$m.load; done',
)

_LOG = r"/var/log/{}\S*\s+"
_NGINX, _A = _LOG.format("nginx"), _LOG.format("a")
LOGROTATE = Program(
    "etc/logrotate.conf etc/logrotate.d/nginx",
    {"main": "logrotate.conf", "nginx": "logrotate.d/nginx", "app": "logrotate.d/app"},
    "logrotate -d /etc/logrotate.conf > out 2>&1; cat out; ! grep -q ^error out",
    [
        (
            "app",
            "/var/log/a\n{\n\tsize=1M\n\tpostrotate\n\t\trotate 1 }\n\tendscript\n}\n",
        ),
        ("app", "/var/log/b\n# and\n/var/log/c {\n\tmissingok\n\tnotifempty\n}\n"),
    ],
    [
        rf"nginx > /var/log/nginx/*.log > rotate = 9 @ {_NGINX}.*\((\d+) rot",
        rf"nginx > /var/log/nginx/*.log > monthly = ~monthly @ {_NGINX}(\w+) \(",
        r"nginx > /var/log/nginx/*.log > ifempty = ~are @ nginx.*\nempty log files (.*?) rot",
        r"?app > /var/log/nginx/error.log > rotate = 2 @ error.log.*\((\d+) rot",
        rf"app > /var/log/a > rotate = 3 @ {_A}.*\((\d+) rot",
        rf"app > /var/log/a > yearly = ~yearly @ {_A}(\w+) \(",
        r"app > /var/log/c > rotate = 5 @ /var/log/c\s+.*\((\d+) rot",
        r"main > minsize = 77 @ nginx.*\n.*only log files >= (\d+)",
    ],
    setup="sed -i '1i missingok' /etc/logrotate.conf",
)

BIND = Program(
    "etc/bind",
    {
        "main": "bind/named.conf",
        "options": "bind/named.conf.options",
        "local": "bind/named.conf.local",
    },
    "mkdir -p /var/cache/bind; named-checkconf -p /etc/bind/named.conf",
    [
        (
            "local",
            'zone "A.org." IN /* it\'s; */ {\n\ttype primary; // one; two\n'
            '\tfile "a"; NOTIFY yes; } ;\n',
        ),
        ("local", "logging { channel c { null; }; };\n"),
    ],
    [
        r"options > options > recursion = no | - @ recursion (\w+);",
        r"options > options > dnssec-validation = no | - @ dnssec-validation (\w+);",
        r"?options > options > listen-on-v6 = - @ (listen-on-v6)",
        r"?main > options > recursion = yes @ recursion (\w+);",
        r"?main > options > dnssec-validation = - @ dnssec-validation (\w+);",
        r'local > zone "a.org" > notify = - @ notify (\w+);',
        r'?local > zone "localhost" > notify = no @ notify (no);',
    ],
)

SUDO = Program(
    "etc/sudoers etc/sudoers.d",
    {"main": "sudoers", "extra": "sudoers.d/a", "unread": "sudoers.d/b.conf"},
    "visudo -c; cvtsudoers -f sudoers /etc/sudoers",
    [
        ("main", "bob ALL = /bin/ls, \\\n    /bin/cat, \\ \n  /bin/id\n"),
        ("extra", "bob ALL = /bin/sh\n#1001 ALL = /bin/id\n"),
    ],
    [
        r"main > {bob} = bob ALL = /bin/date | - @ ^(bob .*)",
        r"extra > {bob} = bob ALL = /bin/date @ ^(bob .*)",
        r"?unread > {ann} = ann ALL = /bin/date @ ^(ann .*)",
    ],
    setup="chmod 440 /etc/sudoers /etc/sudoers.d/*; install -m 440 /dev/null /etc/sudoers.d/a",
)

GIT = Program(
    "",
    {"main": "gitconfig", "extra": "git/config"},
    "git config --system --includes --list",
    [
        ("main", "[CORE]\n\tfilemode\n\tpager = less;c\n"),
        ("main", "[Remote.Origin]\n\turl = a \\\n  b\n[include]\n\tpath = git/config\n"),
        ("extra", "[core]\n\tFILEMODE = true # c \\\n\tpager = more\n"),
    ],
    [
        r"main > core > fileMode = false | - @ ^core.filemode=?(.*)",
        r'main > core > pager = "a#b"~a#b | - @ ^core.pager=(.*)',
        r"?main > core > pager = a#b @ ^core.pager=(.*)",
        r'main > remote "origin" > URL = c | - @ ^remote.origin.url=(.*)',
        r"?main > editor = vi @ ^editor=(.*)",
    ],
    setup="mkdir /etc/git; printf '[user]\\n\\tname = a\\n' > /etc/gitconfig",
)

MARIADB = Program(
    "etc/mysql",
    {
        "main": "mysql/my.cnf",
        "server": "mysql/mariadb.conf.d/50-server.cnf",
        "late": "mysql/mariadb.conf.d/99-a.cnf",
    },
    "my_print_defaults --mysqld",
    [
        ("late", "[MariaDB]\nbind_address = ::1#c\n"),
        ("server", "[mysqld]\nloose-Max_Connections=9\nskip_name_resolve = 0 # c\n"),
        ("late", "[server]\nname-resolve\n"),
    ],
    [
        r"server > mysqld > bind-address = 10.0.0.1 | - @ ^--bind.address=(.*)",
        r"server > mysqld > max_connections = 50 | - @ (?i)max.connections=(.*)",
        r"server > mysqld > skip-name-resolve = ~--skip @ ^(--skip|--)[-_]?name.resolve$",
        r"main > mysqld > expire-logs-days = 3 @ expire.logs.days=(.*)",
        r"late > server > sql_mode = ~= @ ^--sql_mode(.*)",
    ],
    setup="ln -sf mariadb.cnf /etc/mysql/my.cnf; mkdir -p /etc/mysql/conf.d",
)

POSTGRES = Program(
    "usr/share/postgresql/*/postgresql.conf.sample:etc/postgresql/1/main/postgresql.conf",
    {
        "main": "postgresql/1/main/postgresql.conf",
        "extra": "postgresql/1/main/conf.d/a.conf",
        "auto": "data/postgresql.auto.conf",
    },
    "for key in work_mem listen_addresses; do "
    "echo $key=$(postgres -C $key -D /etc/postgresql/1/main); done",
    [
        ("main", "Work_Mem 5MB#c\nlisten_addresses = 'a#b' # c\n"),
        ("extra", "sort_mem = 6MB\n"),
        ("auto", "listen_addresses = 'c'\n"),
    ],
    [
        r"main > work_mem = 8MB~8192 | - @ ^work_mem=(?!4096)(.*)",
        r"extra > WORK_MEM = '9MB'~9216 @ ^work_mem=(.*)",
        r"main > listen_addresses = '*'~* | db~db @ ^listen_addresses=(.*)",
        r"?main > listen_addresses = 10.0.0.1 | db.org @ ^listen_addresses=(.*)",
    ],
    setup="cd /etc/postgresql/1/main; mkdir conf.d /etc/data; "
    "printf \"data_directory = '/etc/data'\\ninclude_dir 'conf.d'\\n\" >> postgresql.conf",
)

SAMBA = Program(
    "usr/share/samba/smb.conf:etc/samba/smb.conf",
    {"main": "samba/smb.conf", "extra": "samba/a.conf"},
    "mkdir -p /run/samba /var/lib/samba /var/cache/samba; testparm -s",
    [
        ("main", "[Globals]\nMaxLogSize = 5\n[HOMES]\nwritable = yes\ncreate mode = \\\n 0711\n"),
        ("main", "[homes]\ninclude = /etc/samba/a.conf\n"),
        ("extra", "browsable = yes\n[global]\nmax log size = 6\n"),
    ],
    [
        r"main > global > max log size = 77 | - @ max log size = (.*)",
        r"main > homes > read only = yes~ @ \[homes\][^[]*?(?:read only = (No)|\[)",
        r"main > homes > create mask = 0640 | - @ \[homes\][^[]*create mask = (.*)",
        r"main > homes > browseable = no~No @ \[homes\][^[]*browseable = (.*)",
        r"main > homes > max connections = 3 @ \[homes\][^[]*max connections = (.*)",
    ],
)

_STARTS = r"ExecStart:\s+Command Line: (.*)\n(?!\s*Command)"
SYSTEMD = Program(
    "lib/systemd/system/nginx.service:etc/systemd/system/web-a.service",
    {
        "unit": "systemd/system/web-a.service",
        "early": "systemd/system/web-a.service.d/10.conf",
        "late": "systemd/system/web-.service.d/20.conf",
    },
    "SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_LOG_LEVEL=debug "
    "systemd-analyze verify --man=no web-a.service",
    [
        ("unit", "[Service]\nPrivateTmp=yes # note\nNice=\\\n# c\n 3\n"),
        ("early", "[Service]\nExecStart=\nExecStart=/bin/echo old\n"),
        ("late", "[Service]\nNice=4\n"),
        ("unit", "[Service]\nType=oneshot\nExecStart=\nExecStart=/bin/echo a ; /bin/echo b\n"),
    ],
    [
        r"unit > Service > PrivateTmp = yes @ PrivateTmp: (.*)",
        r"unit > Service > Nice = 7 | - @ Nice: (.*)",
        r"early > Service > Nice = 8 @ Nice: (.*)",
        f"unit > Service > ExecStart = /bin/echo c @ {_STARTS}",
        f"?early > Service > ExecStart = /bin/echo d @ {_STARTS}",
        r"early > Unit > After = x.service @ After: (x.service)",
        r"?unit > Nice = 9 @ Nice: (.*)",
    ],
    setup="cd /etc/systemd/system; mkdir web-a.service.d web-.service.d; "
    "sed -i 's|=-\\?/[a-z/]*sbin/[a-z-]*|=/bin/true|; /^\\[Unit/a DefaultDependencies=no' "
    "web-a.service",
)

HAPROXY = Program(
    "etc/haproxy",
    {"main": "haproxy/haproxy.cfg"},
    "echo 'haproxy:x:999:999::/:' >> /etc/passwd; echo haproxy:x:999: >> /etc/group; "
    "printf 'listen l\\n bind 127.0.0.1:1\\n' | haproxy -c -f /etc/haproxy/haproxy.cfg "
    "-f /dev/stdin; cat /etc/haproxy/haproxy.cfg",
    [("main", "backend b # c\n\tno option redispatch\n\tserver s1 127.0.0.1:1#c\n")],
    [
        r"main > defaults > timeout connect = 7s @ (?s)connect\s+(\w+).*timeout client",
        r"main > global > maxconn = 99 | - @ (?s)maxconn (\d+).*^defaults",
        r"main > backend b > server = s2 127.0.0.1:2 @ server (s2.*)",
        r"main > backend b > option redispatch = ~option @ ^\s*(no|option) .*redispatch",
    ],
)

SYSCTL = Program(
    "etc/sysctl.conf etc/sysctl.d",
    {"main": "sysctl.conf", "early": "sysctl.d/10-a.conf", "late": "sysctl.d/99-z.conf"},
    # Only these keys are applied, and the network namespace is the test's own.
    "$DEBIAN/lib/systemd/systemd-sysctl --prefix net.ipv4.ip_default_ttl; "
    "cat /proc/sys/net/ipv4/ip_default_ttl",
    [
        ("main", "net/ipv4/ip_default_ttl=11\n"),
        ("early", "-net.ipv4.ip_default_ttl = 12 # c\n"),
        ("late", "net/ipv4/ip_default_ttl = 13\n"),
    ],
    [
        r"main > net.ipv4.ip_default_ttl = 21 @ ^(\d+)",
        r"early > net/ipv4/ip_default_ttl = 21 @ ^(\d+)",
        r"late > net.ipv4.ip_default_ttl = 22 @ ^(\d+)",
    ],
    setup="ln -sf ../sysctl.conf /etc/sysctl.d/99-sysctl.conf",
)

SHELL = Program(
    "etc/default/haproxy",
    {"main": "default/haproxy"},
    "set -a; . /etc/default/haproxy; env",
    [("main", "export OPTS='a\nPORT=1' # c\n"), ("main", "PORT=2\nif :; then PORT=3; fi\n")],
    [
        r"main > PORT = 9 | - @ ^PORT=([^1])$",
        r"main > OPTS = 'b c'~b c | - @ ^OPTS=(.*)",
        r"?main > ARGS = b c @ ^ARGS=(.*)",
    ],
)

DHCPD = Program(
    "etc/dhcp/dhcpd.conf",
    {"main": "dhcp/dhcpd.conf"},
    "dhcpd -t; cat /etc/dhcp/dhcpd.conf",
    [("main", "not authoritative; # it's so\nsubnet 10.0.0.0 netmask 255.0.0.0 { deny bootp; }\n")],
    [
        r"main > authoritative = ~authoritative @ ^((?:not )?authoritative);",
        r'main > option domain-name = "a;b" | - @ ^option domain-name (.*);',
        r"main > subnet 10.0.0.0 netmask 255.0.0.0 > allow = bootp~allow @ ^[^#\n]*\b(\w+) bootp;",
    ],
)

KEEPALIVED = Program(
    "",
    {"main": "keepalived/keepalived.conf", "extra": "keepalived/conf.d/a.conf"},
    "keepalived -t; cat /etc/keepalived/keepalived.conf",
    [("main", "global_defs ! c\n{\n  router_id a ! it's {\n}\n"), ("extra", "# c\n")],
    [
        r"main > global_defs > router_id = b | - @ router_id (\w+)",
        r"main > global_defs > vrrp_version = 3 @ vrrp_version (\w+)",
        r"?main > global_defs > router_id = c!d @ router_id (\w+)",
    ],
    setup="mkdir -p /etc/keepalived/conf.d; "
    "echo 'include conf.d/*' > /etc/keepalived/keepalived.conf",
)

PROGRAMS = {name.lower(): each for name, each in globals().items() if isinstance(each, Program)}
