"""Recognises the Ed25519 public keys for which anyone can sign. The curve is that of RFC 8032."""

_P = 2**255 - 19
_D = -121665 * pow(121666, -1, _P) % _P
_COFACTOR_DOUBLINGS = 3
_NEUTRAL_Y = 1
_KEY_OF_ZERO_SEED = "3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29"
"""An earlier manual showed it as an example."""


def is_weak(public_key: bytes) -> bool:
    """Whether it is a point of small order or the manual's old example, however it is encoded."""
    example = bytes.fromhex(_KEY_OF_ZERO_SEED)
    return _y_times_cofactor(public_key) in (_NEUTRAL_Y, _y_times_cofactor(example))


def _y_times_cofactor(point: bytes) -> int | None:
    """None for some encodings that are no point at all, and so verify no signature."""
    y = int.from_bytes(point, "little") % 2**255  # the top bit is the sign of x
    for _ in range(_COFACTOR_DOUBLINGS):
        x_squared = (y * y - 1) * pow(_D * y * y + 1, -1, _P)
        if not (divisor := (2 + x_squared - y * y) % _P):
            return None
        y = (y * y + x_squared) * pow(divisor, -1, _P) % _P
    return y
