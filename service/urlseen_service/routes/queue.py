"""Claims, and the operator's view of the queue."""

import asyncio
import contextlib
import time
from typing import Annotated

import msgspec
from msgspec import Meta

from urlseen import limits
from urlseen.engine import Engine
from urlseen.messages import Claims, QueuedUrl
from urlseen.queue.queue import Count, Delay, Lease, Selection, page
from urlseen_service.routing import Call, Routes

routes = Routes()

# Another process cannot wake a waiting claim, so it also looks again this often.
_POLL_SECONDS = 0.1


class Wanted(msgspec.Struct, forbid_unknown_fields=True):
    limit: Count = 20
    lease_seconds: Lease = 60
    wait_seconds: Annotated[float, Meta(ge=0, le=limits.MAX_WAIT_SECONDS)] = 0
    max_per_host: Count | None = None
    skip_hosts: Annotated[list[str], Meta(max_length=limits.MAX_BATCH)] = []


class ClaimIds(msgspec.Struct, forbid_unknown_fields=True):
    ids: Annotated[list[str], Meta(max_length=limits.MAX_BATCH)]


class ToExtend(ClaimIds):
    lease_seconds: Lease = 60


class ToRelease(ClaimIds):
    delay_seconds: Delay = 0
    error: str | None = None
    attempted: bool = True
    fail: bool = False


class Done(msgspec.Struct):
    done: int
    lost: list[str]


class Extended(msgspec.Struct):
    extended: int
    lost: list[str]


class Released(msgspec.Struct):
    released: int
    lost: list[str]


class PageWanted(Selection, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    after: str | None = None


class QueuePage(msgspec.Struct):
    entries: list[QueuedUrl]
    next: str | None


class Retried(msgspec.Struct):
    retried: int


class Dropped(msgspec.Struct):
    dropped: int


@routes.add("POST", "/claim")
async def claim(call: Call, body: Wanted) -> Claims:
    """Take pending URLs for the length of a lease, waiting up to `wait_seconds` for some."""

    def work(engine: Engine) -> Claims:
        return engine.queue.claim(
            body.limit,
            lease_seconds=body.lease_seconds,
            max_per_host=body.max_per_host,
            skip_hosts=body.skip_hosts,
        )

    deadline, unfinished = time.monotonic() + body.wait_seconds, 0
    while True:
        answer = await call.run(work)
        has_just_ended = unfinished and not answer.unfinished
        if answer.claims or has_just_ended or (left := deadline - time.monotonic()) <= 0:
            return answer
        unfinished = answer.unfinished
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(call.service.queue_changed.wait(), min(left, _POLL_SECONDS))
        # A claim for a caller that has left would sit idle for its whole lease.
        if call.service.is_stopping or call.request.transport is None:
            return answer


@routes.add("POST", "/done")
async def done(call: Call, body: ClaimIds) -> Done:
    """Finish claims. Enqueue a page's links first."""
    lost = await call.run(lambda engine: engine.queue.done(body.ids))
    return Done(len(set(body.ids)) - len(lost), lost)


@routes.add("POST", "/extend")
async def extend(call: Call, body: ToExtend) -> Extended:
    """Start the leases of claims afresh."""
    lost = await call.run(lambda engine: engine.queue.extend(body.ids, lease_seconds=body.lease_seconds))
    return Extended(len(set(body.ids)) - len(lost), lost)


@routes.add("POST", "/release")
async def release(call: Call, body: ToRelease) -> Released:
    """Give claims back, to be tried again or, with `fail` or after the last attempt, parked as failed."""
    lost = await call.run(lambda engine: engine.queue.release(**msgspec.structs.asdict(body)))
    call.service.wake_claimers()
    return Released(len(set(body.ids)) - len(lost), lost)


@routes.add("GET", "/queue")
async def entries(call: Call, query: PageWanted) -> QueuePage:
    """List the queue. Pass `next` as `after` until it is null; a page before that may be empty."""
    return QueuePage(*await call.run(lambda engine: page(engine.queue, query, query.limit, query.after)))


@routes.add("POST", "/queue/retry")
async def retry(call: Call, body: Selection) -> Retried:
    """Make failed URLs pending, with fresh attempts."""
    return Retried(await call.run(lambda engine: engine.queue.retry(**msgspec.structs.asdict(body))))


@routes.add("POST", "/queue/drop")
async def drop(call: Call, body: Selection) -> Dropped:
    """Take URLs off the queue unfetched. They stay seen."""
    return Dropped(await call.run(lambda engine: engine.queue.drop(**msgspec.structs.asdict(body))))
