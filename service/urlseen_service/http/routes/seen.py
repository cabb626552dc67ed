"""`/seen`, `/check`, `/forget` and `/exchange`."""

from urlseen.api.messages import Exchanged, Forgotten, Seen, ToCheck, ToExchange, ToRecord, Urls
from urlseen.core.engine import Engine
from urlseen.core.recording import item_errors, size_of
from urlseen_service.cli import url_lists
from urlseen_service.http import metrics
from urlseen_service.http.routing import IDEMPOTENCY_KEY, Call, Routes

routes = Routes()


@routes.add(
    "POST", "/seen", headers=(IDEMPOTENCY_KEY,), from_lines=lambda raw: ToRecord(urls=url_lists.parse(raw))
)
async def seen(call: Call, body: ToRecord) -> Seen:
    """Record URLs, and say which were seen before. With `enqueue`, the new ones are now pending."""
    answer = await call.service.dispatcher.record(call.caller(keeps_receipt=True), body)
    metrics.count_answers(call.name, answer)
    return answer


@routes.add("POST", "/check", from_lines=lambda raw: ToCheck(urls=url_lists.parse(raw)))
async def check(call: Call, body: ToCheck) -> Seen:
    """Say which URLs are seen, recording nothing. With `explain`, also give their keys and queue entries."""
    return await call.service.dispatcher.check(call.caller(), body)


@routes.add("POST", "/forget", from_lines=lambda raw: Urls(urls=url_lists.parse(raw)))
async def forget(call: Call, body: Urls) -> Forgotten:
    """Make URLs of a removable filter new again, and say which were seen."""
    size_of(body)

    def work(engine: Engine) -> Forgotten:
        batch = engine.batch_of(body)
        held = engine.forget(batch)
        return Forgotten(
            bool(held[0]) if body.url is not None else batch.answers(held), item_errors(batch.errors)
        )

    return await call.run(work)


@routes.add("POST", "/exchange", headers=(IDEMPOTENCY_KEY,))
async def exchange(call: Call, body: ToExchange) -> Exchanged:
    """Enqueue, finish, release and claim, in that order, in one request."""
    if body.enqueue and body.enqueue.enqueue is None:
        body.enqueue.enqueue = True
    answer = await call.service.dispatcher.exchange(call.caller(keeps_receipt=True), body)
    if answer.enqueue:
        metrics.count_answers(call.name, answer.enqueue)
    return answer
