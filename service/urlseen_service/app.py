"""The aiohttp application: every route, and an answer in our own form for anything else."""

import functools
import importlib
import pkgutil
from typing import Any

from aiohttp import web

from urlseen_service import openapi
from urlseen_service import routes as route_modules
from urlseen_service.access import Access
from urlseen_service.failures import Refusal, failure_response
from urlseen_service.routing import Call, Route, Service


async def _openapi(call: Call) -> dict[str, Any]:
    """Describe every route."""
    return openapi.describe(all_routes())


@functools.cache
def all_routes() -> list[Route]:
    names = [
        module.name for module in pkgutil.iter_modules(route_modules.__path__, "urlseen_service.routes.")
    ]
    routes = [route for name in names for route in importlib.import_module(name).routes]
    return [*routes, Route("GET", "/openapi.json", _openapi, takes_filter=False)]


def make_app(service: Service) -> web.Application:
    app, access = web.Application(), Access(service.config)
    for route in all_routes():
        app.router.add_route(route.method, route.path, route.bind(service, access))
    for path in dict.fromkeys(route.path for route in all_routes()):
        methods = ", ".join(route.method for route in all_routes() if route.path == path)
        wrong_method = Refusal(405, "wrong_method", f"{path} takes {methods}", {"Allow": methods})
        app.router.add_route("*", path, functools.partial(_refuse, wrong_method))
    unknown = Refusal(404, "unknown_route", "there is no such route; /openapi.json lists them")
    app.router.add_route("*", "/{anything:(?s:.*)}", functools.partial(_refuse, unknown))
    return app


async def _refuse(refusal: Refusal, request: web.Request) -> web.Response:
    return failure_response(refusal)
