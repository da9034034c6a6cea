"""A signer's key, in a PEM file such as OpenSSL also makes. No node ever reads it."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from overlay.core.errors import InputError
from overlay.files.textfile import MEBIBYTE, read_text
from overlay.statedir import default_signing_key


def make_signing_key(path: Path | None = None) -> Ed25519PrivateKey:
    """In a new file that only its owner can read."""
    path, key = path or default_signing_key(), Ed25519PrivateKey.generate()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    if os.path.lexists(path):
        raise InputError(
            f"{path}: exists, and hosts may trust it; name a new file, or see it with --show"
        )
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(pem)
            file.flush()
            os.fsync(file)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    return key


def read_signing_key(path: Path | None = None) -> Ed25519PrivateKey:
    path = path or default_signing_key()
    if not os.path.lexists(path):
        raise InputError(
            f"{path}: no such signing key; make one with `overlay policy keygen`, "
            "or name yours with --key"
        )
    try:
        key = serialization.load_pem_private_key(read_text(path, MEBIBYTE).encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(
            f"{path}: not an Ed25519 private key without a passphrase; "
            "make one with `overlay policy keygen`"
        )
    if path.stat().st_mode & 0o006:
        raise InputError(f"{path}: every user of this host could sign with it; run chmod 600 on it")
    return key


def public_text(key: Ed25519PrivateKey) -> str:
    """What a host's settings list."""
    return key.public_key().public_bytes_raw().hex()
