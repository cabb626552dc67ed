"""Health, metrics and the status page."""

import asyncio

import msgspec
from aiohttp import web

from urlseen import Unavailable, UrlseenError
from urlseen.core.catalog import Catalog
from urlseen.core.operations import list_filters
from urlseen_service import status_page
from urlseen_service.http import access, metrics
from urlseen_service.http.routing import Call, Routes

routes = Routes()


class Health(msgspec.Struct):
    status: str = "ok"


class Rights(msgspec.Struct):
    operator: bool


@routes.add("GET", "/healthz", takes_filter=False, needs_token=False)
async def healthz(call: Call) -> Health:
    """Answer as long as the process lives."""
    return Health()


@routes.add("GET", "/readyz", takes_filter=False, needs_token=False)
async def readyz(call: Call) -> Health:
    """Answer 503 while the store is out of reach, takes no writes, or has lost data of a filter in use."""
    if call.service.dispatcher.is_stopping:
        raise Unavailable("the server is shutting down")
    try:
        await asyncio.to_thread(call.service.catalog.check_health)
    except UrlseenError as error:
        if call.service.config.token:  # Anyone may ask here, and the message names the store.
            raise type(error)("the store cannot serve; GET /filters says why", error.code) from None
        raise
    return Health()


@routes.add("GET", "/metrics", takes_filter=False, content_type="text/plain")
async def prometheus(call: Call) -> web.Response:
    """Give the metrics in Prometheus's text format."""
    body = await asyncio.to_thread(_render_metrics, call.service.catalog)
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


@routes.add("GET", "/access", takes_filter=False)
async def rights(call: Call) -> Rights:
    """Say whether the caller may act as an operator. With the worker token it may not."""
    return Rights(access.is_operator(call.request))


@routes.add("GET", "/", takes_filter=False, content_type="text/html")
async def status(call: Call) -> web.Response:
    """Show the status page."""
    return status_page.response()


def _render_metrics(catalog: Catalog) -> bytes:
    try:
        found = list_filters(catalog)
    except UrlseenError:
        return metrics.render([], list(catalog.opened))  # An outage is when the counters matter most.
    return metrics.render(found.filters, [each.name for each in found.broken])
