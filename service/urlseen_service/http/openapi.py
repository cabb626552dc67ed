"""The OpenAPI description, derived from the routes themselves."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from aiohttp import web

from urlseen.api.messages import Failure
from urlseen.stores import DEFAULT_NAME
from urlseen.stores.base import NAME_PATTERN
from urlseen_service.http.routing import Route

_NAME = {"type": "string", "pattern": f"^{NAME_PATTERN}$"}


def describe(routes: Sequence[Route]) -> dict[str, Any]:
    used = [Failure, *(kind for x in routes for kind in (x.body_type, x.query_type, x.answer_type))]
    kinds = [kind for kind in used if kind not in (None, web.Response)]
    references, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    _spell_pairs_as_lists(components)
    schemas = dict(zip(kinds, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "urlseen", "version": version("urlseen")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _spell_pairs_as_lists(schema: object) -> None:
    """Many OpenAPI tools cannot read `prefixItems`, and both halves of each of our pairs have one type."""
    if isinstance(schema, dict) and "prefixItems" in schema:
        schema["items"] = schema.pop("prefixItems")[0]
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        _spell_pairs_as_lists(part)


def _operation(route: Route, schemas: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    answer = {route.content_type: {"schema": schemas.get(route.answer_type, {"type": "string"})}}
    failure = {
        "description": "The cause and the fix.",
        "content": {"application/json": {"schema": schemas[Failure]}},
    }
    operation: dict[str, Any] = {
        "summary": route.description,
        "parameters": _parameters(route, components),
        "responses": {"2XX": {"description": "Success.", "content": answer}, "4XX": failure, "5XX": failure},
        "security": [{}, {"token": []}] if route.needs_token else [],
    }
    if route.body_type:
        content = {"application/json": {"schema": schemas[route.body_type]}}
        if route.from_lines:
            content["text/plain"] = {"schema": {"type": "string", "description": "A URL a line."}}
        operation["requestBody"] = {"content": content}
    return operation


def _parameters(route: Route, components: dict[str, Any]) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = []
    if "{name}" in route.path:
        parameters.append({"name": "name", "in": "path", "required": True, "schema": _NAME})
    if "{host}" in route.path:
        parameters.append({"name": "host", "in": "path", "required": True, "schema": {"type": "string"}})
    if route.takes_filter:
        parameters.append({"name": "filter", "in": "query", "schema": _NAME | {"default": DEFAULT_NAME}})
    if route.query_type:
        fields = components[route.query_type.__name__]["properties"]
        parameters += ({"name": name, "in": "query", "schema": schema} for name, schema in fields.items())
    parameters += ({"name": name, "in": "header", "schema": {"type": "string"}} for name in route.headers)
    return parameters
