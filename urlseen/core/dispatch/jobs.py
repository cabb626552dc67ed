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
from urlseen.core.recording import Recording
from urlseen.frontier import claims, payloads
from urlseen.frontier.blocks import BlockList
from urlseen.frontier.entries import Settlement, Want
from urlseen.stores.receipts import Receipt


class Job:
    __slots__ = ("answer", "error", "receipt", "recording", "request", "settlements", "size", "want")

    def __init__(self, request: ToExchange, receipt: Receipt | None = None, urls: int = 0) -> None:
        self.request, self.receipt = request, receipt
        ids = sum(len(step.ids) for step in (request.done, request.release) if step)
        self.size = urls + ids + (request.claim.limit if request.claim else 0)
        self.answer = Exchanged()
        self.error: UrlseenError | None = None
        self.recording: Recording | None = None
        self.settlements: list[Settlement] = []
        self.want: Want | None = None

    def prepare(self, engine: Engine, blocks: BlockList | None) -> None:
        """Check every step, so that a request with a bad one changes nothing."""
        request, self.error = self.request, None
        try:
            self.settlements = [claims.finishing(request.done)] if request.done else []
            self.settlements += [claims.releasing(request.release)] if request.release else []
            self.want = claims.wanting(request.claim) if request.claim else None
            if request.enqueue:
                self.recording = engine.recording_of(request.enqueue, self.receipt, blocks)
        except InvalidInput as error:
            self.error = error


def apply(jobs: Sequence[Job], engine: Engine) -> None:
    """Record, then settle, then claim. Each job gets an answer or an error."""
    enqueues = any(job.request.enqueue and job.request.enqueue.enqueue for job in jobs)
    blocks = engine.data.blocks.current() if enqueues else None
    for job in jobs:
        job.prepare(engine, blocks)
    recordings = {job: job.recording for job in jobs if job.recording and not job.error}
    # Apart: if one URL came in both kinds, the plain one would leave it seen and not pending.
    _record(engine, {job: recording for job, recording in recordings.items() if recording.arrivals})
    _record(engine, {job: recording for job, recording in recordings.items() if not recording.arrivals})
    _step(engine, [job for job in jobs if (job.settlements or job.want) and not job.error])


def _record(engine: Engine, recordings: dict[Job, Recording]) -> None:
    if not recordings:
        return
    try:
        flags = engine.record(list(recordings.values()))
    except UnknownFilter:
        raise
    except UrlseenError as error:
        # These come before any bit is set, and may be one caller's alone.
        is_refusal = isinstance(error, InvalidInput | Conflict) or error.code == FilterFull.code
        for job, recording in recordings.items():
            if is_refusal and len(recordings) > 1:
                _record(engine, {job: recording})
            else:
                job.error = error
        return
    for (job, recording), new in zip(recordings.items(), flags, strict=True):
        job.answer.enqueue = recording.answer(new)


def _step(engine: Engine, jobs: Sequence[Job]) -> None:
    if not jobs:
        return
    try:
        settlements = [settlement for job in jobs for settlement in job.settlements]
        outcome = engine.step(settlements, [job.want for job in jobs if job.want])
    except UnknownFilter:
        raise
    except UrlseenError as error:
        for job in jobs:
            job.error = error
        return
    settled, claimed = iter(outcome.settled), iter(outcome.claimed)
    for job in jobs:
        for settlement in job.settlements:
            if settlement.action == "done":
                job.answer.done = Done(*claims.tally(settlement, next(settled)))
            else:
                job.answer.release = Released(*claims.tally(settlement, next(settled)))
        if job.want:
            job.answer.claim = claims.answer(next(claimed), outcome, payloads.as_raw)
