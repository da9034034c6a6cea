"""Describes a route table in OpenAPI 3.1."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from overlay import __version__
from overlay.host.http.routing import JSON_LINES, Route

_REFERENCE = "#/components/schemas/{name}"
_FAILURES = {
    "400": "Bad input.",
    "401": "The token is missing or wrong.",
    "403": "The request came from another host without TLS.",
    "404": "There is no such thing.",
    "409": "The request was valid, but could not be carried out.",
    "413": "The body is too large.",
    "503": "This node has not joined, or other nodes did not answer in time.",
}


class Failure(msgspec.Struct, omit_defaults=True):
    error: str
    code: str | None = None


def describe(routes: Sequence[Route]) -> dict[str, Any]:
    types = [Failure, *(kind for r in routes for kind in (r.in_path, r.arguments, r.result))]
    listed, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    failure, *rest = listed
    schemas = iter(rest)
    paths: dict[str, dict[str, Any]] = {}
    for route, _, arguments, result in zip(routes, schemas, schemas, schemas, strict=True):
        answer = {"content": {JSON_LINES: {"schema": result}}} if route.streams else _json(result)
        operation: dict[str, Any] = {
            "operationId": route.function.__name__,
            "description": inspect.getdoc(route.function),
            "parameters": _parameters(components.pop(route.in_path.__name__), "path"),
            "responses": {
                "200": {"description": "The answer.", **answer},
                **{code: {"$ref": f"#/components/responses/{code}"} for code in _FAILURES},
            },
        }
        if route.has_body:
            operation["requestBody"] = _json(arguments)
        else:
            query = _parameters(components.pop(route.arguments.__name__), "query")
            operation["parameters"] += query
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Overlay", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "responses": {
                code: {"description": text, **_json(failure)} for code, text in _FAILURES.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _parameters(struct: dict[str, Any], location: str) -> list[dict[str, Any]]:
    return [
        {"name": name, "in": location, "required": name in struct["required"], "schema": schema}
        for name, schema in struct["properties"].items()
    ]
