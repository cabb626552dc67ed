"""The aiohttp application: every route, and an answer in our own form for anything else."""

import asyncio
import contextlib
import functools
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from urlseen_service import status_page
from urlseen_service.http import openapi
from urlseen_service.http.access import Access
from urlseen_service.http.failures import Refusal, failure_response
from urlseen_service.http.room import ROOM, Room
from urlseen_service.http.routes import filters, hosts, monitoring, pages, queue, records, seen
from urlseen_service.http.routing import Call, Route, Service

_DRAIN_POLL_SECONDS = 0.01


async def _openapi(call: Call) -> dict[str, Any]:
    """Describe every route."""
    return openapi.describe(all_routes())


@functools.cache
def all_routes() -> list[Route]:
    routes = [
        x for module in (seen, queue, hosts, filters, pages, records, monitoring) for x in module.routes
    ]
    return [*routes, Route("GET", "/openapi.json", _openapi, takes_filter=False)]


class InFlight:
    """Counts the requests being answered, since aiohttp's own shutdown stops reading their bodies."""

    def __init__(self) -> None:
        self._count = 0
        self.room = Room()

    def counted(self, handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            self._count += 1
            try:
                return await handler(request)
            finally:
                self._count -= 1
                self.room.leave(request)

        return handle

    async def drain(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.sleep(_DRAIN_POLL_SECONDS)  # A request just accepted has no handler yet.
                while self._count:
                    await asyncio.sleep(_DRAIN_POLL_SECONDS)


def make_app(service: Service, in_flight: InFlight) -> web.Application:
    app, access = web.Application(), Access(service.config)
    app[ROOM] = in_flight.room
    allowed: dict[str, list[str]] = {}
    for route in all_routes():
        handler = in_flight.counted(route.bind(service, access))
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
