"""Named filters, their statistics and their snapshots."""

import asyncio

import msgspec

from urlseen import Stats, UnknownFilter, UrlseenError
from urlseen.api.messages import Broken, Deleted, Filters, message_of
from urlseen.core.catalog import Catalog
from urlseen.core.engine import Engine
from urlseen.core.transfer.snapshots import Snapshot
from urlseen_service.http.routing import Call, Routes
from urlseen_service.http.upkeep import take_snapshot

routes = Routes()


class WantedSettings(msgspec.Struct, forbid_unknown_fields=True):
    """What is left out is the stored value or, for a new filter, that of the server's flags."""

    capacity: int | float | None = None
    error_rate: float | None = None
    hash: str | None = None
    grow: bool | None = None
    rules: str | None = None
    drop_params: str | list[str] | None = None
    expire_after: str | float | None = None
    removable: bool | None = None
    max_attempts: int | None = None


class Nothing(msgspec.Struct, forbid_unknown_fields=True):
    pass


def survey(catalog: Catalog) -> Filters:
    found = Filters([], [])
    for name in catalog.names():
        try:
            found.filters.append(catalog.use(name, Engine.stats))
        except UnknownFilter:
            continue  # Deleted just now.
        except UrlseenError as error:
            found.broken.append(Broken(name, error.code, message_of(error)))
    return found


@routes.add("GET", "/stats")
async def stats(call: Call) -> Stats:
    """Describe a filter: its settings, fill, error rate and queue."""
    return await call.run(Engine.stats)


@routes.add("GET", "/filters", takes_filter=False)
async def list_filters(call: Call) -> Filters:
    """Describe every filter."""
    return await asyncio.to_thread(survey, call.service.catalog)


@routes.add("GET", "/filters/{name}", takes_filter=False)
async def get_filter(call: Call) -> Stats:
    """Describe one filter, as `/stats` does."""
    call.name = call.request.match_info["name"]
    return await call.run(Engine.stats)


@routes.add("PUT", "/filters/{name}", takes_filter=False)
async def put_filter(call: Call, body: WantedSettings) -> Stats:
    """Create a filter (201), or confirm that it has these settings (200)."""
    name = call.request.match_info["name"]
    if await asyncio.to_thread(call.service.catalog.put, name, msgspec.structs.asdict(body)):
        call.status = 201
    return await get_filter(call)


@routes.add("DELETE", "/filters/{name}", takes_filter=False)
async def delete_filter(call: Call) -> Deleted:
    """Delete a filter with its queue, pages and records."""
    name = call.request.match_info["name"]
    await asyncio.to_thread(call.service.catalog.delete, name)
    return Deleted(name)


@routes.add("POST", "/snapshots")
async def snapshot(call: Call, body: Nothing) -> Snapshot:
    """Write a snapshot into the server's `--snapshot-dir`, without pausing writers."""
    return await take_snapshot(call.service, call.name)
