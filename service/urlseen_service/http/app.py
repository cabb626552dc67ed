"""The aiohttp application: every route, and an answer in our own form for anything else."""

import functools
from typing import Any

from aiohttp import web

from urlseen_service import status_page
from urlseen_service.http import openapi
from urlseen_service.http.access import Access
from urlseen_service.http.failures import Refusal, failure_response
from urlseen_service.http.peers import Peers
from urlseen_service.http.room import ROOM
from urlseen_service.http.routes import monitoring, operations, pages, records, seen
from urlseen_service.http.routing import Call, Route, Service


async def _openapi(call: Call) -> dict[str, Any]:
    """Describe every route."""
    return openapi.describe(all_routes())


@functools.cache
def all_routes() -> list[Route]:
    routes = [x for module in (seen, operations, pages, records, monitoring) for x in module.routes]
    return [*routes, Route("GET", "/openapi.json", _openapi, takes_filter=False)]


def make_app(service: Service, peers: Peers) -> web.Application:
    app, access = web.Application(), Access(service.config)
    app[ROOM] = peers.room
    allowed: dict[str, list[str]] = {}
    for route in all_routes():
        handler = peers.watched(route.bind(service, access))
        if route.path == "/":
            handler = status_page.with_sign_in(handler)
        for method in ("GET", "HEAD") if route.method == "GET" else (route.method,):
            app.router.add_route(method, route.path, handler)
            allowed.setdefault(route.path, []).append(method)
    for path, names in allowed.items():
        methods = ", ".join(names)
        wrong_method = Refusal(405, "wrong_method", f"{path} takes {methods}", {"Allow": methods})
        app.router.add_route("*", path, functools.partial(_refuse, wrong_method))
    unknown = Refusal(404, "unknown_route", "there is no such route; /openapi.json lists them")
    app.router.add_route("*", "/{anything:(?s:.*)}", functools.partial(_refuse, unknown))
    return app


async def _refuse(refusal: Refusal, request: web.Request) -> web.Response:
    return failure_response(refusal)
