"""How large a model may be. Past any of these it is refused."""

from overlay.files.textfile import MEBIBYTE

MODEL_BYTES_MAX = 8 * MEBIBYTE
DOCUMENT_BYTES_MAX = 128 * MEBIBYTE
NESTING_MAX = 100
"""Of expressions, of objects in objects, and of inheritance."""
OBJECTS_MAX = 200_000
FIELDS_MAX = 2_000_000
"""Summed over all objects."""
SET_DOMAIN_MAX = 1_000_000
"""The integers that one set may choose from."""
INTEGER_MAX = 2**62
VIOLATIONS_MAX = 100
