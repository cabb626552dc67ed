"""Claims, and the operator's view of the queue."""

import asyncio
from typing import cast

from urlseen.api.messages import (
    Block,
    Blocks,
    Claims,
    Done,
    Dropped,
    Exchanged,
    Extended,
    Lifted,
    QueuePage,
    Released,
    Retried,
    Selection,
    Stats,
    ToClaim,
    ToDrop,
    ToExchange,
    ToExtend,
    ToFinish,
    ToList,
    ToRelease,
)
from urlseen.core import listing
from urlseen.core.engine import Engine
from urlseen.frontier import claims
from urlseen_service.http.routes.filters import Nothing
from urlseen_service.http.routing import Call, Routes

routes = Routes()


@routes.add("POST", "/claim")
async def claim(call: Call, body: ToClaim) -> Claims:
    """Take URLs that may be fetched now for the length of a lease, waiting up to `wait_seconds` for some."""
    return cast(Claims, (await _exchange(call, ToExchange(claim=body))).claim)


@routes.add("POST", "/done")
async def done(call: Call, body: ToFinish) -> Done:
    """Finish claims, for good or until their next visit. Enqueue a page's links first."""
    return cast(Done, (await _exchange(call, ToExchange(done=body))).done)


@routes.add("POST", "/release")
async def release(call: Call, body: ToRelease) -> Released:
    """Give claims back, to be tried again or, with `fail` or after the last attempt, parked as failed."""
    return cast(Released, (await _exchange(call, ToExchange(release=body))).release)


@routes.add("POST", "/extend")
async def extend(call: Call, body: ToExtend) -> Extended:
    """Start the leases of claims afresh."""

    def work(engine: Engine) -> Extended:
        settlement = claims.extending(body)
        return Extended(*claims.tally(settlement, engine.step([settlement], []).settled[0]))

    return await call.run(work)


@routes.add("GET", "/queue")
async def entries(call: Call, query: ToList) -> QueuePage:
    """List the queue. Pass `next` as `after` until it is null; a page before that may be empty."""
    return await call.run(lambda engine: engine.listing().page(query))


@routes.add("POST", "/queue/retry")
async def retry(call: Call, body: Selection) -> Retried:
    """Make failed URLs, or those in `state`, pending with fresh attempts."""
    return Retried(await call.run(lambda engine: engine.listing().retry(body)))


@routes.add("POST", "/queue/drop")
async def drop(call: Call, body: ToDrop) -> Dropped:
    """Take URLs off the queue unfetched. They stay seen. With `block`, keep more like them off it."""
    return Dropped(await call.run(lambda engine: engine.listing().drop(body)))


@routes.add("POST", "/queue/recover")
async def recover(call: Call, body: Nothing) -> Stats:
    """Go on with what is left of a queue that was partly lost. The lost URLs stay seen."""
    await asyncio.to_thread(call.service.catalog.recover, call.name)
    return await call.run(Engine.stats)


@routes.add("GET", "/queue/blocks")
async def blocks(call: Call) -> Blocks:
    """List the hosts and prefixes that are kept off the queue."""
    return Blocks(await call.run(lambda engine: engine.data.blocks.current().blocks))


@routes.add("DELETE", "/queue/blocks")
async def unblock(call: Call, query: Block) -> Lifted:
    """Lift the blocks of a host or a prefix, or with neither all."""
    return Lifted(await call.run(lambda engine: listing.unblock(engine.data, query)))


async def _exchange(call: Call, request: ToExchange) -> Exchanged:
    return await call.service.dispatcher.exchange(call.caller(), request)
