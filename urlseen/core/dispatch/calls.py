"""The requests of several callers, applied together. What goes wrong with one of them stays its own."""

from collections.abc import Sequence

from urlseen.api.messages import (
    Conflict,
    Done,
    Exchanged,
    FilterFull,
    InvalidInput,
    Released,
    ToExchange,
    UnknownFilter,
    UrlseenError,
)
from urlseen.core.engine import Engine
from urlseen.core.queue import exchanging
from urlseen.core.queue.steps import Rulebook
from urlseen.core.recording import Recording, require_no_queue_fields, size_of
from urlseen.frontier import claims
from urlseen.frontier.entries import Order, Want
from urlseen.stores.receipts import Receipt

SMALL_BYTES = 256 * 1024
_SMALL_BATCH = 2000


def is_small(count: int, size_bytes: int) -> bool:
    """Say whether a request can be worked on in the event loop without holding up the others."""
    return count <= _SMALL_BATCH and size_bytes <= SMALL_BYTES


class LaneCall:
    """One caller's request, on its way to an answer or an error."""

    __slots__ = (
        "answer",
        "error",
        "only_records",
        "orders",
        "receipt",
        "recording",
        "request",
        "size",
        "size_bytes",
        "want",
    )

    def __init__(self, request: ToExchange, receipt: Receipt | None = None, size_bytes: int = 0) -> None:
        self.request, self.receipt, self.size_bytes, self.size = request, receipt, size_bytes, 0
        if urls := request.enqueue:
            self.size = size_of(urls, bool(urls.enqueue))
            if not urls.enqueue:
                require_no_queue_fields(urls)
        has_steps = request.done or request.release or request.claim
        self.only_records = not has_steps and not (urls and urls.enqueue) and is_small(self.size, size_bytes)
        """Whether it is small and leaves the queue alone, and so needs no disk."""
        if has_steps:
            self.size += sum(len(step.ids) for step in (request.done, request.release) if step)
            self.size += request.claim.limit if request.claim else 0
        self.answer = Exchanged()
        self.error: UrlseenError | None = None
        self.recording: Recording | None = None
        self.orders: dict[str, dict[str, Order | None]] = {}
        """By step and by id."""
        self.want: Want | None = None

    def prepare(self, engine: Engine, rulebook: Rulebook | None) -> None:
        """Check every step, so that a request with a bad one changes nothing."""
        request, self.error = self.request, None
        try:
            if request.done:
                self.orders["done"] = claims.orders_of(claims.finishing(request.done))
            if request.release:
                self.orders["release"] = claims.orders_of(claims.releasing(request.release))
            if request.claim and not self.want:
                receipt = self.receipt
                self.want = claims.wanting(
                    request.claim, *((receipt.id, receipt.try_number) if receipt else ())
                )
            if request.enqueue:
                self.recording = engine.recording_of(request.enqueue, self.receipt, rulebook)
        except InvalidInput as error:
            self.error = error


def apply(calls: Sequence[LaneCall], engine: Engine) -> None:
    """Record, then settle, then claim. Each call gets an answer or an error."""
    rulebook = None
    enqueues: dict[LaneCall, Recording] = {}
    others: dict[LaneCall, Recording] = {}
    for call in calls:
        if call.request.enqueue and call.request.enqueue.enqueue:
            rulebook = rulebook or engine.queue.rulebook()
        call.prepare(engine, rulebook)
        if call.recording and not call.error:
            (enqueues if call.recording.arrivals else others)[call] = call.recording
    # Apart: if one URL came in both kinds, the plain one would leave it seen and not pending.
    _record(engine, enqueues)
    _record(engine, others)
    _step(engine, [call for call in calls if (call.orders or call.want) and not call.error])


def _record(engine: Engine, recordings: dict[LaneCall, Recording]) -> None:
    if not recordings:
        return
    try:
        flags = engine.record(list(recordings.values()))
    except UnknownFilter:
        raise
    except UrlseenError as error:
        # These come before any bit is set, and may be one caller's alone.
        is_refusal = isinstance(error, InvalidInput | Conflict) or error.code == FilterFull.code
        for call, recording in recordings.items():
            if is_refusal and len(recordings) > 1:
                _record(engine, {call: recording})
            else:
                call.error = error
        return
    for (call, recording), new in zip(recordings.items(), flags, strict=True):
        call.answer.enqueue = recording.answer(new)


def _step(engine: Engine, calls: Sequence[LaneCall]) -> None:
    if not calls:
        return
    try:
        orders = [
            order for call in calls for step in call.orders.values() for order in step.values() if order
        ]
        claimed = iter(exchanging.exchange(engine.queue, orders, [call.want for call in calls if call.want]))
    except UnknownFilter:
        raise
    except UrlseenError as error:
        for call in calls:
            call.error = error
        return
    for call in calls:
        if "done" in call.orders:
            call.answer.done = Done(*claims.tally(call.orders["done"]))
        if "release" in call.orders:
            call.answer.release = Released(*claims.tally(call.orders["release"]))
        if call.want:
            call.answer.claim = next(claimed)
