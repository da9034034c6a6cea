"""A program for the last release: store one of everything through this host's node."""

import base64

from overlay.client import Client

call = Client().call
call("POST", "namespaces", "few", replicas=2, ttl="30d")
for number in range(40):
    call("PUT", "records", f"key-{number}", value=f"value {number}")
    call("PUT", "records", f"key-{number}", value=f"in few {number}", namespace="few")
for number in range(5):
    call("PUT", "records", "rewritten", value=str(number))
call("PUT", "records", "bytes", base64=base64.b64encode(bytes(range(256)) * 256).decode())
call("PUT", "records", "café/ключ", value="žluťoučký")
call("PUT", "records", "lease", value="held", ttl="1h")
call("DELETE", "records", "key-7")
for number in range(5):
    for space in (None, "few"):
        attributes = {"user": "alice", "State": "queued", "cpus": number}
        call("POST", "jobs", id=f"j{number}", attributes=attributes, namespace=space)
call("PUT", "job-attributes", "j1", name="state", value="running")
call("DELETE", "jobs", "j2")
call("PUT", "standing", "racks", expr="count()", by="rack")
