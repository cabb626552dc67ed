"""What a filter does for each route that needs no lane. The server and `Filter` both call these.

An operation takes an engine or the catalog. It may take the part of its path in braces, the filter's `name`,
and a `body` or a `query` of the type that it declares. Its docstring describes it in the OpenAPI document.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

import msgspec

from urlseen.api.messages import (
    Extended,
    Forgotten,
    Seen,
    ToCheck,
    ToExchange,
    ToExtend,
    UnknownFilter,
    Urls,
    UrlseenError,
    message_of,
)
from urlseen.api.operating import (
    Attention,
    Block,
    Blocks,
    Broken,
    Deleted,
    Dropped,
    Filters,
    Host,
    HostChange,
    HostPage,
    Lifted,
    LogPage,
    Nothing,
    QueuePage,
    Retried,
    Selection,
    Stats,
    Summary,
    ToDrop,
    ToList,
    ToListHosts,
    ToReadLog,
    ToRetry,
    WantedSettings,
)
from urlseen.core.catalog import Catalog
from urlseen.core.engine import Engine
from urlseen.core.queue import exchanging, host_settings, listing, overview, visit_log
from urlseen.core.queue.listing import Listing
from urlseen.core.recording import item_errors, size_of
from urlseen.frontier import claims

Function = TypeVar("Function", bound=Callable[..., Any])


class Operation:
    def __init__(self, path: str, run: Callable[..., Any]) -> None:
        hints = get_type_hints(run, include_extras=True)
        self.run, self.body_type, self.query_type = run, hints.get("body"), hints.get("query")
        self.takes_catalog, self.takes_name = "catalog" in hints, "name" in hints
        self.part = "".join(re.findall(r"\{(\w+)\}", path))


ALL: dict[tuple[str, str], Operation] = {}


def _route(method: str, path: str) -> Callable[[Function], Function]:
    def register(run: Function) -> Function:
        ALL[method, path] = Operation(path, run)
        return run

    return register


def as_exchange(request: ToExchange) -> ToExchange:
    """In an exchange, URLs are enqueued unless the request says otherwise."""
    if request.enqueue and request.enqueue.enqueue is None:
        request.enqueue.enqueue = True
    return request


@_route("POST", "/check")
def check(engine: Engine, body: ToCheck) -> Seen:
    """Say which URLs are seen, recording nothing. With `explain`, also give their keys and queue entries."""
    size_of(body, takes_both=body.explain)
    return engine.look_up(body)


@_route("POST", "/forget")
def forget(engine: Engine, body: Urls) -> Forgotten:
    """Make URLs of a removable filter new again, and say which were seen."""
    size_of(body)
    batch = engine.batch_of(body)
    held = engine.forget(batch)
    return Forgotten(
        bool(held[0]) if body.url is not None else batch.answers(held), item_errors(batch.errors)
    )


@_route("POST", "/extend")
def extend(engine: Engine, body: ToExtend) -> Extended:
    """Start the leases of claims afresh."""
    orders = claims.orders_of(claims.extending(body))
    exchanging.exchange(engine.queue, list(filter(None, orders.values())), [])
    return Extended(*claims.tally(orders))


@_route("GET", "/queue")
def entries(engine: Engine, query: ToList) -> QueuePage:
    """List the queue. Pass `next` as `after` until it is null; a page before that may be empty."""
    return Listing(engine.queue).page(query)


@_route("GET", "/queue/summary")
def summary(engine: Engine, query: Selection) -> Summary:
    """Count the selected URLs, in all and by their commonest prefixes. This reads each of them."""
    return overview.summary(engine.queue, query)


@_route("GET", "/queue/attention")
def attention(engine: Engine) -> Attention:
    """List the hosts that need a look, by cause. This reads every host."""
    return overview.attention(engine.queue)


@_route("POST", "/queue/retry")
def retry(engine: Engine, body: ToRetry) -> Retried:
    """Make failed URLs, or those in `state` or in `urls`, pending with fresh attempts."""
    return Retried(Listing(engine.queue).retry(body))


@_route("POST", "/queue/drop")
def drop(engine: Engine, body: ToDrop) -> Dropped:
    """Take URLs off the queue unfetched. They stay seen. With `block`, keep more like them off it."""
    return Dropped(Listing(engine.queue).drop(body))


@_route("POST", "/queue/recover")
def recover(catalog: Catalog, name: str, body: Nothing) -> Stats:
    """Go on with what is left of a queue that was partly lost. The lost URLs stay seen."""
    catalog.recover(name)
    return catalog.use(name, Engine.stats)


@_route("POST", "/reset")
def reset(catalog: Catalog, name: str, body: Nothing) -> Stats:
    """Start a crawl over: erase all but the filter's settings, its host rules and its blocks."""
    catalog.reset(name)
    return catalog.use(name, Engine.stats)


@_route("GET", "/queue/blocks")
def blocks(engine: Engine) -> Blocks:
    """List the hosts, prefixes and patterns that are kept off the queue."""
    return Blocks(engine.queue.rulebook().lists.blocks)


@_route("DELETE", "/queue/blocks")
def unblock(engine: Engine, query: Block) -> Lifted:
    """Lift the blocks of a host, a prefix or a pattern, or with none of them all."""
    return Lifted(listing.unblock(engine.queue, query))


@_route("GET", "/log")
def read_log(engine: Engine, query: ToReadLog) -> LogPage:
    """List the ends of visits, oldest first.

    Pass `next` as `after` to go on, also once there are no `more`.
    """
    return visit_log.page(engine.queue, query)


@_route("GET", "/hosts")
def list_hosts(engine: Engine, query: ToListHosts) -> HostPage:
    """List hosts by name, or by a count with the largest first. Pass `next` as `after` until it is null."""
    return host_settings.page(engine.queue, query)


@_route("GET", "/hosts/{host}")
def get_host(engine: Engine, host: str) -> Host:
    """Give the settings that hold for a host, and its counts."""
    return host_settings.get(engine.queue, host)


@_route("PUT", "/hosts/{host}")
def set_host(engine: Engine, host: str, body: HostChange) -> Host:
    """Change the settings that are given; null clears one."""
    return host_settings.change(engine.queue, host, body)


@_route("DELETE", "/hosts/{host}")
def clear_host(engine: Engine, host: str) -> Host:
    """Clear a host's settings, so that the defaults hold. Its URLs and counts stay."""
    return host_settings.clear(engine.queue, host)


@_route("GET", "/stats")
def stats(engine: Engine) -> Stats:
    """Describe a filter: its settings, fill, error rate and queue."""
    return engine.stats()


@_route("POST", "/sync")
def sync(engine: Engine, body: Nothing) -> Nothing:
    """Make what was recorded survive a power cut now, as the server does every ten seconds."""
    engine.maintain()
    return Nothing()


@_route("GET", "/filters")
def list_filters(catalog: Catalog) -> Filters:
    """Describe every filter."""
    found = Filters([], [])
    for name in catalog.names():
        try:
            found.filters.append(catalog.use(name, Engine.stats))
        except UnknownFilter:
            continue  # Deleted just now.
        except UrlseenError as error:
            found.broken.append(Broken(name, error.code, message_of(error)))
    return found


@_route("GET", "/filters/{name}")
def get_filter(catalog: Catalog, name: str) -> Stats:
    """Describe one filter, as `/stats` does."""
    return catalog.use(name, Engine.stats)


@_route("PUT", "/filters/{name}")
def put_filter(catalog: Catalog, name: str, body: WantedSettings) -> Stats:
    """Create a filter (201), or confirm that it has these settings (200)."""
    catalog.put(name, msgspec.structs.asdict(body))
    return get_filter(catalog, name)


@_route("DELETE", "/filters/{name}")
def delete_filter(catalog: Catalog, name: str) -> Deleted:
    """Delete a filter with its queue, pages and records."""
    catalog.delete(name)
    return Deleted(name)
