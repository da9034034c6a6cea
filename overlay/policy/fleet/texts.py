"""From the text of a policy to its operators. It takes time, so a node does it within a job."""

from functools import lru_cache

from overlay.policy.consistency.check import require_consistent, require_writable
from overlay.policy.fleet.release import Edition, Key
from overlay.policy.model import Policy
from overlay.policy.reader import parse_policy


def consistent_policy(text: str, origin: str) -> Policy:
    policy = parse_policy(text, origin)
    require_writable(policy)
    require_consistent(policy)
    return policy


def unique_name(key: Key) -> str:
    """Two signers may use one name, yet have different grants."""
    signer, name = key
    return f"{name}@{signer.hex()}"


@lru_cache(maxsize=8)  # the nodes of an emulation share the work
def signed_policy(key: Key, edition: Edition, pieces: tuple[bytes, ...]) -> Policy:
    """It has its `unique_name`.

    Its signer may have known less of the dialects, so edits at fault fail alone, as they run.
    """
    policy = parse_policy(edition.text(pieces), f"{key[1]} v{edition.version}", is_signed=True)
    require_consistent(policy, with_edits=False)
    unique = unique_name(key)
    assertions = tuple(assertion._replace(policy=unique) for assertion in policy.assertions)
    return policy._replace(name=unique, assertions=assertions)
