"""`/seen`, `/check` and `/forget`."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from urlseen import InvalidInput, TooLarge, limits
from urlseen.batch import Batch
from urlseen.engine import Engine
from urlseen.queue.entries import Offer
from urlseen.receipts import Receipt
from urlseen_bloom.flags import opposite
from urlseen_service import metrics, url_lists
from urlseen_service.bulk import Bulk
from urlseen_service.failures import message_of
from urlseen_service.routing import SMALL_BODY_BYTES, Call, Routes

routes = Routes()

_MAX_IDEMPOTENCY_KEY = 200
_BRIEF_BATCH = 2000

Priority = Annotated[int, Meta(ge=-limits.MAX_PRIORITY, le=limits.MAX_PRIORITY)]


class Urls(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """One `url`, a batch of `urls`, or a batch of opaque `keys`."""

    url: str | None = None
    urls: list[str] | None = None
    keys: list[str | None] | None = None

    def size(self, keys_beside_urls: bool = False) -> int:
        if self.url is not None and self.urls is None and self.keys is None:
            return 1
        items = self.keys if self.urls is None else self.urls
        has_both = self.urls is not None and self.keys is not None
        if self.url is not None or items is None or (has_both and not keys_beside_urls):
            raise InvalidInput(
                'give one of "url", "urls" and "keys"; "keys" goes beside "urls" only to enqueue'
            )
        if len(items) > limits.MAX_BATCH:
            raise TooLarge(
                f"a batch may have {limits.MAX_BATCH:,} URLs and this has {len(items):,}; split it"
            )
        return len(items)

    def batch(self, engine: Engine) -> Batch:
        if self.url is None:
            return engine.batch(self.urls, self.keys)
        batch = engine.batch([self.url])
        batch.require_valid()
        return batch


class ToCheck(Urls):
    explain: bool = False


class ToRecord(Urls):
    enqueue: bool = False
    payload: Any = UNSET
    payloads: list[Any] | None = None
    priority: Priority | list[Priority] | None = None
    force: bool | list[bool] | None = None

    def offer(self, batch: Batch, receipt: Receipt | None) -> Offer:
        urls = self.urls if self.url is None else [self.url]
        if urls is None:
            raise InvalidInput('to enqueue, give "urls": a key alone cannot be fetched')
        if self.payload is not UNSET and (self.url is None or self.payloads is not None):
            raise InvalidInput('"payload" goes beside "url", and "payloads" beside "urls"')
        payloads = self.payloads if self.payload is UNSET else [self.payload]
        priority = 0 if self.priority is None else self.priority
        return Offer.of(batch, urls, payloads, priority, False if self.force is None else self.force, receipt)

    def require_no_queue_fields(self) -> None:
        if not (self.payload is UNSET and self.payloads is self.priority is self.force is None):
            raise InvalidInput('"payloads", "priority" and "force" need "enqueue": true')


class ItemError(msgspec.Struct):
    index: int
    code: str
    message: str


class Seen(msgspec.Struct, gc=False):
    seen: bool | list[bool | None]
    errors: list[ItemError] | UnsetType = UNSET
    key: str | UnsetType = UNSET
    keys: list[str | None] | UnsetType = UNSET


class Forgotten(msgspec.Struct):
    forgotten: bool | list[bool | None]
    errors: list[ItemError] | UnsetType = UNSET


async def _seen_in_bulk(call: Call) -> Seen | None:
    if not (bulk := await Bulk.read(call)):
        return None
    key = _idempotency_key(call)
    flags = await bulk.add(None if key is None else Receipt.of(key, call.raw))
    answers, errors = await bulk.in_order(flags)
    added = b"".join(flags).count(1)
    metrics.count_answers(call.name, added, len(answers) - added - len(errors), len(errors))
    return Seen(answers, _errors(errors))


async def _check_in_bulk(call: Call) -> Seen | None:
    if not (bulk := await Bulk.read(call)):
        return None
    answers, errors = await bulk.in_order(await bulk.check())
    return Seen(answers, _errors(errors))


@routes.add(
    "POST",
    "/seen",
    headers=("Idempotency-Key",),
    from_lines=lambda raw: ToRecord(urls=url_lists.parse(raw)),
    in_bulk=_seen_in_bulk,
)
async def seen(call: Call, body: ToRecord) -> Seen:
    """Record URLs, and say which were seen before. With `enqueue`, the new ones are now pending."""
    size = body.size(keys_beside_urls=body.enqueue)
    if not body.enqueue:
        body.require_no_queue_fields()
    key = _idempotency_key(call)

    def work(engine: Engine) -> Seen:
        batch, receipt = body.batch(engine), None if key is None else Receipt.of(key, call.raw)
        new = engine.add(batch, receipt, body.offer(batch, receipt) if body.enqueue else None)
        added = new.count(1)
        metrics.count_answers(call.name, added, len(new) - added, len(batch.errors))
        if body.url is not None:
            return Seen(not added)
        return Seen(batch.answers(opposite(new)), _errors(batch.errors))

    if not body.enqueue:
        return await (call.run_brief(work) if _is_brief(call, size) else call.run(work))
    answer = await call.run(work)
    call.service.wake_claimers()
    return answer


@routes.add(
    "POST", "/check", from_lines=lambda raw: ToCheck(urls=url_lists.parse(raw)), in_bulk=_check_in_bulk
)
async def check(call: Call, body: ToCheck) -> Seen:
    """Say which URLs are seen, recording nothing. With `explain`, also give their keys."""

    def work(engine: Engine) -> Seen:
        batch = body.batch(engine)
        new = engine.check(batch)
        if body.url is not None:
            return Seen(not new[0], key=batch.keys[0] if body.explain else UNSET)
        keys = batch.in_order(batch.keys) if body.explain else UNSET
        return Seen(batch.answers(opposite(new)), _errors(batch.errors), keys=keys)

    return await (call.run_brief(work) if _is_brief(call, body.size()) else call.run(work))


@routes.add("POST", "/forget", from_lines=lambda raw: Urls(urls=url_lists.parse(raw)))
async def forget(call: Call, body: Urls) -> Forgotten:
    """Make URLs of a removable filter new again, and say which were seen."""
    body.size()

    def work(engine: Engine) -> Forgotten:
        batch = body.batch(engine)
        held = engine.forget(batch)
        return Forgotten(
            bool(held[0]) if body.url is not None else batch.answers(held), _errors(batch.errors)
        )

    return await call.run(work)


def _idempotency_key(call: Call) -> str | None:
    key = call.request.headers.get("Idempotency-Key")
    if key is not None and not 0 < len(key) <= _MAX_IDEMPOTENCY_KEY:
        raise InvalidInput(f"an Idempotency-Key has 1 to {_MAX_IDEMPOTENCY_KEY} characters; a UUID suits")
    return key


def _is_brief(call: Call, size: int) -> bool:
    return size <= _BRIEF_BATCH and len(call.raw) <= SMALL_BODY_BYTES


def _errors(errors: dict[int, InvalidInput]) -> list[ItemError] | UnsetType:
    return [ItemError(index, x.code, message_of(x)) for index, x in sorted(errors.items())] or UNSET
