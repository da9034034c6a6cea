"""What schemathesis cannot learn from the description: our languages, and how to end a stream."""

import json
from random import Random

import schemathesis

from fuzz import expressions, jsdl, phrases, policies
from fuzz.words import Words
from overlay.host.http.routing import JSON_LINES

_NAMES = [b"a", b"b", b"n1", b"cores"]
"""So few that one request meets what another has left."""
_SEEDS = {
    **dict.fromkeys(("key", "id", "name", "namespace", "by"), _NAMES),
    "where": [*expressions.SEEDS, b"cores > 0", b'a != "b"'],
    "expr": [b"count()", b"sum(a)", b"avg(b)", b"stddev(a)", b"quantile(0.5, b)", b"top(2, a)"],
    "order_by": [b"a desc, -b", b"cores"],
    "ttl": [b"1.5 ms", b"2s", b"48h"],
    "document": jsdl.SEEDS,
    "files": policies.SEEDS,
}
_WORDS = {
    name: Words(seeds, phrases.WORDS + policies.WORDS + jsdl.WORDS)
    for name, seeds in _SEEDS.items()
}


@schemathesis.hook
def map_case(_, case):
    """Turn most of the arbitrary texts into ones that get past the parser. It is repeatable."""
    for part in (case.path_parameters, case.query, case.body):
        if isinstance(part, dict):
            for name, value in part.items():
                part[name] = _plausible(name, value, Random(ascii(part)))
    return case


def _plausible(name: str, value: object, random: Random) -> object:
    match value if random.random() < 0.8 else None:
        case str() if name in _SEEDS:
            text = random.choice(_SEEDS[name])
            while random.random() < 0.3:
                text = _WORDS[name].mutate(text, random)
            return text.decode(errors="replace") or value
        case dict() if name == "attributes":
            return {_plausible("name", key, random): each for key, each in value.items()}
        case dict() if name == "files":
            return {key: _plausible(name, each, random) for key, each in value.items()}
    return value


@schemathesis.hook
def before_call(_, case, kwargs):
    kwargs.update(stream=True, hooks={"response": _keep_first_line})


def _keep_first_line(response, **_):
    if response.headers.get("Content-Type") == JSON_LINES:
        line = next(response.iter_lines(chunk_size=None))
        response.close()
        response._content = line


@schemathesis.deserializer(JSON_LINES)
def _read_line(_, response):
    return json.loads(response.content)
