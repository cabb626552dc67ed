"""The routes that a crawler calls for every page. The dispatcher carries them out."""

from typing import cast

from urlseen.api.messages import (
    IDEMPOTENCY_KEY,
    TRY,
    Claims,
    Done,
    Exchanged,
    Released,
    Seen,
    ToCheck,
    ToClaim,
    ToExchange,
    ToFinish,
    ToRecord,
    ToRelease,
)
from urlseen.core.operations import as_exchange
from urlseen_service.http import metrics
from urlseen_service.http.routing import Call, Routes, lines_as

routes = Routes()


@routes.add("POST", "/seen", headers=(IDEMPOTENCY_KEY, TRY), from_lines=lines_as(ToRecord))
async def seen(call: Call, body: ToRecord) -> Seen:
    """Record URLs, and say which were seen before. With `enqueue`, the new ones are now pending."""
    answer = await call.service.dispatcher.record(call.caller(), body)
    metrics.count_answers(call.name, answer)
    return answer


@routes.add("POST", "/check", from_lines=lines_as(ToCheck))
async def check(call: Call, body: ToCheck) -> Seen:
    """Say which URLs are seen, recording nothing. With `explain`, also give their keys and queue entries."""
    return await call.service.dispatcher.check(call.caller(), body)


@routes.add("POST", "/exchange", headers=(IDEMPOTENCY_KEY, TRY))
async def exchange(call: Call, body: ToExchange) -> Exchanged:
    """Enqueue, finish, release and claim, in that order, in one request."""
    answer = await call.service.dispatcher.exchange(call.caller(), as_exchange(body))
    if answer.enqueue:
        metrics.count_answers(call.name, answer.enqueue)
    return answer


@routes.add("POST", "/claim", headers=(IDEMPOTENCY_KEY, TRY))
async def claim(call: Call, body: ToClaim) -> Claims:
    """Take URLs that may be fetched now for the length of a lease, waiting up to `wait_seconds` for some."""
    return cast(Claims, (await exchange(call, ToExchange(claim=body))).claim)


@routes.add("POST", "/done")
async def done(call: Call, body: ToFinish) -> Done:
    """Finish claims, for good or until their next visit. Enqueue a page's links first."""
    return cast(Done, (await exchange(call, ToExchange(done=body))).done)


@routes.add("POST", "/release")
async def release(call: Call, body: ToRelease) -> Released:
    """Give claims back, to be tried again or, with `fail` or after the last attempt, parked as failed."""
    return cast(Released, (await exchange(call, ToExchange(release=body))).release)
