"""A program for either release: print all that this host's node says is stored."""

import json

from overlay.client import Client
from overlay.core.errors import NotFound

call = Client().call


def value(key, space=None):
    try:
        record = call("GET", "records", key, namespace=space)
    except NotFound:
        return None
    assert record.get("complete", True), record
    return record["base64"] or record["value"]


def whole(field, *path, **arguments):
    answer = call("GET", *path, **arguments)
    assert answer.get("complete", True), answer
    return answer[field]


def only(rows, *fields):
    return [{field: row[field] for field in fields} for row in rows]


keys = [f"key-{number}" for number in range(40)]
found = {
    "records": {key: value(key) for key in [*keys, "rewritten", "bytes", "café/ключ", "lease"]},
    "records in a namespace": {key: value(key, "few") for key in keys},
    "namespaces": whole("namespaces", "namespaces"),
    "jobs": [
        whole("jobs", "jobs", name="state", value=state, namespace=space)
        for space, state in [(None, "queued"), (None, "running"), ("few", "queued")]
    ],
    "services": only(
        whole("services", "services"), "name", "host", "address", "port", "attributes"
    ),
    "standing queries": [each["query"]["expr"] for each in call("GET", "standing")["queries"]],
    "attributes": call("GET", "attributes")["attributes"]["rack"],
    "policies": only(whole("policies", "policies"), "name", "signer", "version", "share", "failed"),
    "backups": only(call("GET", "backups")["backups"], "id", "path", "was", "mode", "bytes"),
    "keys": whole("keys", "keys"),
    "missing hosts": only(whole("hosts", "missing"), "name", "state"),
}
print(json.dumps(found))
