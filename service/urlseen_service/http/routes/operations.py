"""The routes of `urlseen.core.operations`, and snapshots."""

import asyncio
import functools
from typing import Any

from urlseen.api.messages import Urls
from urlseen.api.operating import HostChange, Nothing
from urlseen.core import operations
from urlseen.core.transfer.snapshots import Snapshot
from urlseen_service.http.access import require_operator
from urlseen_service.http.routing import Call, Route, Routes, lines_as
from urlseen_service.http.upkeep import take_snapshot

routes = Routes()


@routes.add("POST", "/snapshots")
async def snapshot(call: Call, body: Nothing) -> Snapshot:
    """Write a snapshot into the server's `--snapshot-dir`, without pausing writers."""
    return await take_snapshot(call.service, call.name)


def _route(method: str, path: str, operation: operations.Operation) -> Route:
    @functools.wraps(operation.run)
    async def handle(call: Call, **arguments: Any) -> Any:
        if isinstance(change := arguments.get("body"), HostChange) and not change.suggested:
            require_operator(call.request, 'set a host without "suggested": true')
        arguments = (
            ({"name": call.name} if operation.takes_name else {}) | arguments | call.request.match_info
        )
        if operation.takes_catalog:
            catalog = call.service.catalog
            if method == "PUT" and arguments["name"] not in await asyncio.to_thread(catalog.store.names):
                call.status = 201
            return await asyncio.to_thread(operation.run, catalog, **arguments)
        answer = await call.run(functools.partial(operation.run, **arguments))
        if method != "GET":
            call.service.dispatcher.wake(call.name)
        return answer

    from_lines = lines_as(Urls) if path == "/forget" else None
    return Route(method, path, handle, takes_filter=not path.startswith("/filters"), from_lines=from_lines)


# A check has its own route, which needs no thread.
routes += (_route(*key, operation) for key, operation in operations.ALL.items() if key[1] != "/check")
