"""A host never trusts a key for which anyone can sign."""

from contextlib import suppress

import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from overlay.core.errors import InputError
from overlay.host.policy.keys import public_text
from overlay.host.policy.settings import SignerSettings, sandbox_trust

P = 2**255 - 19
ORDER_8 = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
SMALL_ORDER = [
    (y + (sign << 255)).to_bytes(32, "little")
    for y in (0, 1, P - 1, P, P + 1, ORDER_8, P - ORDER_8)
    for sign in (0, 1)
]


def key_of(seed):
    return public_text(Ed25519PrivateKey.from_private_bytes(seed.to_bytes(32)))


def accepts_a_blank_signature(key):
    for message in range(200):
        with suppress(InvalidSignature):
            Ed25519PublicKey.from_public_bytes(key).verify(b"\1" + bytes(63), bytes([message]))
            return True
    return False


@pytest.mark.parametrize("key", SMALL_ORDER, ids=bytes.hex)
def test_every_encoding_of_a_point_of_small_order_is_refused(key):
    assert accepts_a_blank_signature(key)
    with pytest.raises(ValueError, match="anyone can sign"):
        SignerSettings(key.hex())


@pytest.mark.parametrize("spell", [str.lower, str.upper])
def test_the_key_of_the_zero_seed_is_refused(spell, tmp_path):
    with pytest.raises(InputError, match="anyone can sign"):
        sandbox_trust(spell(key_of(0)), tmp_path)


def test_other_keys_are_accepted():
    assert len({SignerSettings(key_of(seed)).key for seed in range(1, 100)}) == 99
