"""The dialects of `key value`, and the files of records that have more to them than lines."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import product

from overlay.policy.dialects.dialect import (
    CONTINUED,
    DOUBLE_QUOTED,
    QUOTED,
    Dialect,
    Include,
    Reference,
    first_word_lowered,
    groups,
    lowered,
    plain,
    up_to_comment,
    words,
)


def _by_first_word(keys: str) -> dict[str, int]:
    return dict.fromkeys(keys.split(), 0)


# ssh_config(5) and sshd_config(5)

_EVERY_CONNECTION = r"host \*|match (?:all|(?:user|host|address) \*)"


def _ssh_section(name: str) -> str:
    """Keywords and criteria are read in any case, and may have `=` after them."""
    parts = plain(name.replace("=", " ")).split()
    is_match = parts[0].lower() == "match" if parts else False
    return " ".join(
        part.lower() if n == 0 or (is_match and n % 2) else part for n, part in enumerate(parts)
    )


def _ssh_overlaps(wide: str, narrow: str) -> bool:
    if re.fullmatch(_EVERY_CONNECTION, wide):
        return True
    broad, exact = _ssh_criteria(wide), _ssh_criteria(narrow)

    def admits(patterns: list[str], name: str) -> bool:
        found = [each for each in patterns if fnmatchcase(name, each.removeprefix("!"))]
        return bool(found) and not any(each.startswith("!") for each in found)

    return bool(broad) and all(
        any(admits(patterns, name) for name in exact.get(criterion, ()))
        for criterion, patterns in broad.items()
    )


def _ssh_criteria(section: str) -> dict[str, list[str]]:
    keyword, *rest = section.split() or [""]
    if keyword == "host":
        return {"host": rest}
    return {name: given.split(",") for name, given in zip(rest[::2], rest[1::2], strict=False)}


SSH = Dialect(
    "ssh",
    paths="ssh_config ssh_config.d/* .ssh/config",
    key=r"[^ \t=]*",
    gap=r"[ \t]*=?[ \t]*",
    value=up_to_comment("#"),
    opens=r"(?i:((?:Host|Match)[\s=][^#]*).*)",
    other_separator="=",
    opening="%",
    valid_value=rf"(?:{QUOTED}|\\.|[^\"'])++",
    value_hint="give a value, and close its quotes",
    spell=lowered,
    spell_section=_ssh_section,
    synonyms=groups(
        "kbdinteractiveauthentication/challengeresponseauthentication/skeyauthentication/"
        "tisauthentication pubkeyauthentication/dsaauthentication tcpkeepalive/keepalive "
        "pubkeyacceptedalgorithms/pubkeyacceptedkeytypes hostkey/hostdsakey "
        "hostbasedacceptedalgorithms/hostbasedacceptedkeytypes/hostbasedkeytypes "
        "identityfile/identityfile2 serveraliveinterval/protocolkeepalives"
    ),
    named=_by_first_word("include"),
    additive=words(
        "identityfile certificatefile sendenv localforward remoteforward dynamicforward"
    ),
    peers=("|match all",),
    overlaps=_ssh_overlaps,
    narrow=r"host [^\s*?!]+|match user [^\s*?!,]+",
    sections_are_conditions=True,
    last_section=_EVERY_CONNECTION,
    mains=("ssh_config",),
    includes={"include": Include(takes_many=True)},
    includes_from_main=True,
)
SSHD = replace(
    SSH,
    name="sshd",
    refines="ssh",
    paths="sshd_config* sshd_config.d/*",
    opens=r"(?i:(Match[\s=][^#]*).*)",
    top_only=words(
        "addressfamily ciphers compression debianbanner fingerprinthash gssapicleanupcredentials "
        "gssapikexalgorithms gssapikeyexchange gssapistorecredentialsonrekey "
        "gssapistrictacceptorcheck hostcertificate hostkey hostkeyagent hostkeyalgorithms "
        "ignoreuserknownhosts "
        "kerberosorlocalpasswd kerberosticketcleanup kexalgorithms listenaddress logingracetime "
        "macs maxstartups modulifile permituserenvironment persourcemaxstartups "
        "persourcenetblocksize pidfile port printlastlog printmotd securitykeyprovider strictmodes "
        "syslogfacility tcpkeepalive usedns usepam versionaddendum xauthlocation"
    ),
    named=_by_first_word("include subsystem"),
    lists=words("port listenaddress allowusers denyusers allowgroups denygroups"),
    additive=words("acceptenv hostkey hostcertificate"),
    unique="subsystem .*",
    peers=(f"|{_EVERY_CONNECTION}",),
    sections_outrank=True,
    mains=("sshd_config",),
)


# Apache httpd's "Configuration Files" and "Configuration Sections"

APACHE = Dialect(
    "apache",
    paths="httpd.conf apache2.conf .htaccess apache2/*.conf apache2/*/*.conf apache2/*/*.load "
    "httpd/conf*/*.conf",
    spans=r"(?:.*\\\r?\n)++.*\n?",
    continues=CONTINUED,
    opens=r"<([^/].*)>",
    closes=r"</.*>",
    foreign=r"(?i:<|Use\s)",
    opening="<%>",
    closing="</%>",
    spell=lowered,
    spell_section=lambda name: re.sub(r"^(directory .+)/$", r"\1", first_word_lowered(name)),
    named=_by_first_word(
        "include includeoptional loadmodule define setenv alias scriptalias aliasmatch "
        "errordocument addtype addhandler proxypass proxypassreverse php_value php_flag "
        "php_admin_value php_admin_flag"
    )
    | {"logformat": -1},
    word_lists=words("servername serveralias"),
    repeats="last wins",
    lists=words("require"),
    additive=words(
        "listen serveralias customlog header requestheader rewritecond rewriterule redirect "
        "redirectmatch setenvif browsermatch addoutputfilterbytype allow deny"
    ),
    distinct=words("listen"),
    parts=r"(?:directory|files|location|proxy)(?:match)? .*",
    transparent=r"if(?:module|define|version|file|directive|section) .*",
    leading=r"(?:define|loadmodule) .*",
    uses=r"\$\{(\w+)",
    mains=("apache2.conf", "httpd.conf", "conf/httpd.conf"),
    includes={"include": Include(".*"), "includeoptional": Include(".*")},
    includes_from_main=True,
    base_key="serverroot",
)


# nginx's "Beginner's Guide" and each directive's reference

# Quotes and comments begin only where a word would, and `}` ends none.
_NGINX_WORD = r"""(?![}"'#])(?:[^\s;{\\$]++|\\.|\$\{?)++"""

NGINX = Dialect(
    "nginx",
    paths="nginx.conf nginx/*.conf nginx/*/*.conf nginx/sites-*/* nginx/*_params",
    statement=rf"(?:{_NGINX_WORD}|\s++|{QUOTED}|#[^\n]*)*+",
    foreign=r"//|/\*|\w+_by_lua_block",
    opening="% {",
    closing="}",
    named=_by_first_word(
        "include load_module log_format set add_header add_trailer proxy_set_header "
        "proxy_hide_header grpc_set_header fastcgi_param uwsgi_param scgi_param proxy_cache_path "
        "fastcgi_cache_path env"
    ),
    word_lists=words("server_name listen"),
    repeats="error",
    additive=words(
        "listen server_name server access_log error_log error_page index allow deny rewrite "
        "ssl_certificate ssl_certificate_key limit_req limit_conn limit_req_zone limit_conn_zone "
        "set_real_ip_from proxy_cache_valid proxy_redirect sub_filter"
    ),
    distinct=words("listen"),
    parts=r"events|http|stream|mail|(?:location|upstream) .*",
    single=True,
    leading=r"(?:log_format|load_module|set) .*",
    uses=r"\$\w+|[^\s$]+",
    references=(Reference("access_log", 1, "log_format", words("combined")),),
    mains=("nginx.conf",),
    includes={"include": Include()},
    includes_from_main=True,
)


# dhcpd.conf(5)

DHCPD = Dialect(
    "dhcpd",
    refines="nginx",
    paths="dhcpd.conf dhcpd6.conf",
    statement=rf'(?:{DOUBLE_QUOTED}|#[^\n]*|[^;{{}}"])*+',
    key=r"(?i:not\s+)?\S*",
    foreign=r"(?i:option\s+(?:space|\S+\s+code)\s)",
    opening="% {",
    closing="}",
    spell=lowered,
    spell_section=first_word_lowered,
    alternatives=lambda name: "allow" if name in ("deny", "ignore") else name.removeprefix("not "),
    named=_by_first_word("include option allow set"),
    repeats="last wins",
    additive=words("range range6"),
    parts=r"(?:subnet6?|host|shared-network) .*",
    single=True,
    leading=".*",
    includes={"include": Include()},
)


# named.conf(5)

_BIND_COMMENT = r"(?:#|//)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"

BIND = Dialect(
    "bind",
    paths="named.conf named.conf.* rndc.conf",
    statement=rf'(?:{DOUBLE_QUOTED}|{_BIND_COMMENT}|[^;{{}}"])*+',
    remark=_BIND_COMMENT,
    opening="% {",
    closing="};",
    spell=lowered,
    # A zone's class is IN unless it says otherwise, and its last dot is optional.
    spell_section=lambda name: re.sub(r"^((?:zone|view) .+?)\.?(?: in)?$", r"\1", lowered(name)),
    synonyms=groups("primaries/masters"),
    named=_by_first_word("include check-names"),
    repeats="error",
    parts=r"options|logging|(?:zone|view|acl|key|channel) .*",
    single=True,
    mains=("named.conf",),
    includes={"include": Include()},
    base_key="directory",
)


# Blocks in braces, one key to a line

BRACES = Dialect(
    "braces",
    is_generic=True,
    empty="either",
    spans=rf"[ \t]*+[^\s#!{{}}][^\n#{{}}]*+\n[ \t]*+\{{.*\n?|{CONTINUED}",
    value=up_to_comment("#"),
    opens=r"([^#{]*+)\{\s*(?:#.*)?",
    closes=r"\}\s*(?:#.*)?",
    # A brace among other words, a script of logrotate's, or a section of HAProxy's.
    foreign=r"(?:[^#]*\s)?[{}](?:\s|\Z)|(?:endscript|global|defaults|(?:front|back)end\s+\S+)\Z",
    opening="% {",
    closing="}",
)


# keepalived.conf(5)

_KEEPALIVED_INCLUDES = "include includea includeb includem includer includew"

KEEPALIVED = replace(
    BRACES,
    name="keepalived",
    is_generic=False,
    paths="keepalived.conf keepalived/*.d/*",
    comments=("#", "!"),
    value=up_to_comment("#!", DOUBLE_QUOTED, after_blank=False),
    opens=r"([^#!{]*+)\{\s*(?:[#!].*)?",
    closes=r"\}\s*(?:[#!].*)?",
    foreign=r"(?:[^#!]*\s)?[{}](?:\s|\Z)|[@~$]",  # also a condition, a loop or a parameter
    named=_by_first_word(_KEEPALIVED_INCLUDES),
    repeats="last wins",
    mains=("keepalived.conf",),
    includes=dict.fromkeys(_KEEPALIVED_INCLUDES.split(), Include()),
)


# logrotate(8)

_SCRIPT = "(?:prerotate|postrotate|firstaction|lastaction|preremove)"
_OPPOSITES = groups(
    "daily/hourly/weekly/monthly/yearly/size ifempty/notifempty mailfirst/maillast "
    + " ".join(
        f"{name}/no{name}"
        for name in words(
            "compress delaycompress missingok create createolddir copy copytruncate renamecopy "
            "shred allowhardlink dateext dateyesterday datehourago mail olddir sharedscripts"
        )
    )
)


def _logs_overlap(one: str, other: str) -> bool:
    return any(
        a.count("/") == b.count("/") and (fnmatchcase(a, b) or fnmatchcase(b, a))
        for a, b in product(one.split(), other.split())
    )


LOGROTATE = Dialect(
    "logrotate",
    paths="logrotate.conf logrotate.d/*",
    # A script up to its end, or the names of a block's logs up to its brace.
    spans=rf"[ \t]*+{_SCRIPT}\b.*\n(?:(?![ \t]*+endscript\b).*\n)*+.*\n?"
    r"""|[ \t]*+[/"'~](?:[^\n{]*+\n(?:[ \t]*+#.*\n)*+)*+.*\n?""",
    key=r"[^\s=]*",
    gap=r"[ \t]*=?[ \t]*",
    opens=r"""([/"'~](?:\n[ \t]*+#[^\n]*+|[^{])*+)\{\s*(?:#.*)?""",
    closes=r"\}\s*(?:#.*)?",
    foreign=rf"(?!{_SCRIPT}\b)(?:[^a-zA-Z]|.*[{{}}]|taboo)",
    other_separator="=",
    opening="% {",
    closing="}",
    valid_key=rf"(?!(?:{_SCRIPT}|endscript)\Z)[a-z]+",
    valid_value=r"(?!#)(?:(?! #).)*",
    value_hint="a comment needs a line of its own",
    spell_section=lambda name: " ".join(sorted(re.sub(r"(?m)^\s*#.*|[\"']", "", name).split())),
    alternatives=lambda name: _OPPOSITES.get(name, name),
    named=_by_first_word("include"),
    repeats="last wins",
    single=True,
    overlaps=_logs_overlap,
    narrow=r"[^\s*?\[]+",
    leading="(?!include ).*",
    mains=("logrotate.conf",),
    includes={
        "include": Include(
            r"(?!.*(?:,v|~|\.(?:cfsaved|disabled|swp|rpm(?:new|orig|save)|rhn-cfg-tmp-.*"
            r"|dpkg-(?:bak|del|dist|new|old)|ucf-(?:dist|new|old)))\Z).*"
        )
    },
)


# HAProxy's "Configuration Manual"

HAPROXY = Dialect(
    "haproxy",
    paths="haproxy.cfg haproxy/*.cfg haproxy/*.d/*",
    key=r"(?:no[ \t]+)?[^ \t#]*",
    value=up_to_comment("#", rf"{QUOTED}|\\.", after_blank=False),
    opens=r"((?:global|defaults|frontend|backend|listen|userlist|peers|resolvers|mailers|program"
    r"|http-errors|ring|cache|fcgi-app|log-forward|crt-store)(?![^\s#])[^#]*).*",
    foreign=r"\.(?:if|elif|else|endif)\b|[{}]",
    opening="%",
    needs_section=True,
    alternatives=lambda name: name.removeprefix("no "),
    named=_by_first_word("timeout option errorfile server stats acl nameserver peer compression"),
    repeats="last wins",
    parts="(?!defaults).*",
    leading="acl .*|default-server",
    implied_uses={"server": "default-server", "server-template": "default-server"},
    uses=r"[\w.:-]+",
    first_section="defaults.*",
)

DIALECTS = (SSH, SSHD, APACHE, NGINX, DHCPD, BIND, BRACES, KEEPALIVED, LOGROTATE, HAPROXY)


# Only their records are edited.

_SUDOERS_CONTINUED = r"(?:[^#\n]*\\[ \t]*\r?\n)++.*\n?"

SUDOERS = Dialect(
    "sudoers",
    paths="sudoers sudoers.d/*",
    new_mode=0o440,
    comments=(),  # `#include` is none, and others are harmless as keys
    spans=_SUDOERS_CONTINUED,
    continues=_SUDOERS_CONTINUED,
    repeats="add",
    unique=r"\w+_Alias",
    mains=("sudoers",),
    includes={
        f"{mark}include{kind}": Include(r"[^.]*[^.~]") for mark in "@#" for kind in ("", "dir")
    },
)
CONTINUED_RECORDS = Dialect(
    "continued",
    paths="pam.d/* pam.conf hosts.allow hosts.deny pg_hba.conf pg_ident.conf doas.conf exports "
    "udev/rules.d/* network/interfaces interfaces.d/* modprobe.d/*",
    continues=CONTINUED,
)
IPTABLES = Dialect(
    "iptables", paths="rules.v4 rules.v6 *.rules etc/sysconfig/ip*tables", final="COMMIT"
)

RECORD_DIALECTS = (SUDOERS, CONTINUED_RECORDS, IPTABLES)
