"""Who may use `/v1`: the bearer of the token, on this host or over TLS."""

import re
import secrets
import ssl
from http import HTTPStatus
from ipaddress import IPv6Address, ip_address
from pathlib import Path

from overlay import statedir
from overlay.core.errors import InputError
from overlay.host.http.messages import Refusal, Request

TOKEN_BYTES = 32
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{22,512}")


def keep_token(directory: Path) -> str:
    """The directory's token, made if there is none. Its file's mode is set afresh."""
    path = directory / statedir.TOKEN_FILE
    token = statedir.read_token(directory) if path.exists() else secrets.token_urlsafe(TOKEN_BYTES)
    if not _TOKEN.fullmatch(token):
        raise InputError(
            f"{path}: a token is 22 to 512 letters and digits; delete the file to get a new one"
        )
    statedir.write_token(directory, token)
    return token


def authorize(request: Request, token: str) -> None:
    """The peer's address is checked first, so no other host can test tokens without TLS."""
    if not request.over_tls and not _is_from_this_host(request):
        raise Refusal(
            HTTPStatus.FORBIDDEN, "/v1 answers other hosts only over TLS; see the setting `https`"
        )
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    matches = secrets.compare_digest(given.strip().encode(), token.encode())
    if scheme.lower() != "bearer" or not matches:
        raise Refusal(
            HTTPStatus.UNAUTHORIZED,
            "the token is missing or wrong; send `Authorization: Bearer TOKEN`, with the text "
            f"that {statedir.TOKEN_FILE} in the state directory had when the node started",
            {"WWW-Authenticate": "Bearer"},
        )


def tls_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(certificate, key, password="")  # never prompt for one
    except OSError as error:
        raise InputError(
            f"{certificate}, {key or certificate}: {error.strerror}; tls_cert and tls_key name "
            "PEM files: a certificate chain, and its private key without a passphrase"
        ) from None
    return context


def _is_from_this_host(request: Request) -> bool:
    """A connection to one of our own addresses comes from that same address."""
    address = ip_address(request.peer)
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return request.peer == request.own or (mapped or address).is_loopback
