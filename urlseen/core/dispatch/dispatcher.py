"""Decides where each call runs: at once, merged with others, in slices, or in a thread of its own."""

import asyncio
import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar, cast

from urlseen.api.messages import (
    Claims,
    Exchanged,
    Seen,
    ToCheck,
    ToClaim,
    ToExchange,
    ToRecord,
    UrlseenError,
)
from urlseen.core.catalog import Catalog
from urlseen.core.dispatch.jobs import Job, apply
from urlseen.core.dispatch.lane import GROUP_SIZE, Lane
from urlseen.core.dispatch.singles import Singles
from urlseen.core.dispatch.slices import Slicer
from urlseen.core.dispatch.waiting import Waiters
from urlseen.core.engine import Engine
from urlseen.core.recording import Recording, require_no_queue_fields, seen_in_json, size_of
from urlseen.stores.receipts import Receipt
from urlseen_bloom.local import LocalBits

Result = TypeVar("Result")

SMALL_BYTES = 256 * 1024
"""Working on a larger request, or one with more URLs than below, would hold up the others."""
_SMALL_BATCH = 2000
_LINKS_OF_A_PAGE = 200
"""A larger batch is seldom all repeats, and the lock is a small part of its cost."""


class Caller(NamedTuple):
    name: str
    """Of the filter."""
    size_bytes: int = 0
    receipt: Receipt | None = None
    has_left: Callable[[], bool] = bool


class Dispatcher:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # Pages and records have threads of their own, so that they never keep URLs waiting for one.
        self._heavy_threads = ThreadPoolExecutor(2, "heavy")
        self._lanes: dict[str, Lane] = {}
        self._singles: dict[str, Singles] = {}
        self._slicer = Slicer()
        self._waiters: dict[str, Waiters] = {}
        self.is_stopping = False

    async def run(self, name: str, work: Callable[[Engine], Result], heavy: bool = False) -> Result:
        """Run work that may wait for the disk, a lock or Redis. `heavy` work takes milliseconds of CPU."""
        threads = self._heavy_threads if heavy else None
        return await asyncio.get_running_loop().run_in_executor(threads, self._catalog.use, name, work)

    async def check(self, caller: Caller, request: ToCheck) -> Seen:
        count, engine = size_of(request), self._local(caller.name)
        if not engine or request.explain:
            return await self.run(caller.name, lambda engine: engine.look_up(request))
        if not self._is_small(caller, count) and count > 1:
            return await self._slicer.run(
                request, caller.size_bytes, lambda part, _: self.check(Caller(caller.name), part)
            )
        try:
            return engine.look_up(request)  # Needs no lock, and is quicker than a switch of threads.
        except (UrlseenError, OSError):
            return await self.run(caller.name, lambda engine: engine.look_up(request))

    async def record(self, caller: Caller, request: ToRecord) -> Seen:
        if not request.enqueue and (engine := self._local(caller.name)):
            require_no_queue_fields(request)
            is_small = self._is_small(caller, count := size_of(request))
            if request.url is not None:
                if (
                    not caller.receipt
                    and (seen := await self._singles_of(caller.name).submit(request.url)) is not None
                ):
                    return Seen(seen)
            elif is_small:
                # A receipt's commit now and then waits for the disk. Only a whole batch is worth that risk.
                if not caller.receipt or (count > _LINKS_OF_A_PAGE and caller.size_bytes):
                    recording = engine.recording_of(request, caller.receipt)
                    if new := _record_at_once(engine, recording):
                        return recording.answer(new)
            elif engine.settings.grow and count > 1:  # One that may not grow refuses a batch as a whole.
                return await self._record_in_slices(caller, request)
        return cast(Seen, (await self.exchange(caller, ToExchange(request))).enqueue)

    async def exchange(self, caller: Caller, request: ToExchange) -> Exchanged:
        started, name, count = time.monotonic(), caller.name, 0
        if urls := request.enqueue:
            count = size_of(urls, bool(urls.enqueue))
            if not urls.enqueue:
                require_no_queue_fields(urls)
        job = Job(request, caller.receipt, count)
        if self._is_small(caller, job.size, GROUP_SIZE) and name in self._catalog.opened:
            await (self._lanes.get(name) or self._lanes.setdefault(name, Lane(self._catalog, name))).submit(
                job
            )
        else:
            await self.run(name, functools.partial(apply, [job]))
        if job.error:
            self._catalog.troubles.note(name, job.error)
            raise job.error
        if job.settlements or (urls and urls.enqueue):
            self.wake(name)
        claim, look = request.claim, job.answer.claim
        if claim and look and claim.wait_seconds and not self.is_stopping:
            has_ended_job = job.settlements and not look.unfinished
            if not (look.claims or has_ended_job):
                waiters = self._waiters.setdefault(name, Waiters(functools.partial(self._look, name)))
                deadline = started + claim.wait_seconds
                job.answer.claim = await waiters.wait(claim, look, deadline, caller.has_left)
        return job.answer

    def wake(self, name: str) -> None:
        """Tell waiting claims that the queue has changed."""
        if waiters := self._waiters.get(name):
            waiters.wake()

    def stop(self) -> None:
        """End every wait."""
        self.is_stopping = True
        for waiters in self._waiters.values():
            waiters.stop()

    def close(self) -> None:
        self._heavy_threads.shutdown(cancel_futures=True)

    def _is_small(self, caller: Caller, count: int, most: int = _SMALL_BATCH) -> bool:
        if count > most or caller.size_bytes > SMALL_BYTES:
            return False
        if caller.size_bytes:  # A slice has none.
            self._slicer.note_company()
        return True

    def _local(self, name: str) -> Engine | None:
        engine = self._catalog.opened.get(name)
        return engine if engine and isinstance(engine.seen.bits, LocalBits) else None

    def _singles_of(self, name: str) -> Singles:
        if name not in self._singles:
            self._singles[name] = Singles(functools.partial(self._record_singles, name))
        return self._singles[name]

    def _record_singles(self, name: str, urls: list[str]) -> list[bool | None]:
        engine = self._local(name)
        if engine and (new := _record_at_once(engine, recording := Recording(engine.batch(urls)))):
            return recording.answers(new)
        return [None] * len(urls)

    async def _record_in_slices(self, caller: Caller, request: ToRecord) -> Seen:
        has_recorded = has_failed = False

        async def record(part: ToRecord, before: int) -> Seen:
            nonlocal has_recorded, has_failed
            try:
                if not has_failed:
                    receipt = caller.receipt and caller.receipt._replace(offset=before)
                    answer = await self.record(Caller(caller.name, receipt=receipt), part)
                    has_recorded = has_recorded or b"false" in seen_in_json(answer)
                    return answer
            except UrlseenError:
                if caller.receipt or not has_recorded:
                    raise
                has_failed = True
            # After an error, the retry would hear "seen" for those just recorded. So the rest count as new.
            batch = engine.batch_of(part)
            return Recording(batch).answer(b"\1" * batch.valid_count)

        engine = self._catalog.opened[caller.name]
        return await self._slicer.run(request, caller.size_bytes, record)

    async def _look(self, name: str, request: ToClaim) -> Claims:
        once = ToClaim(request.limit, request.lease_seconds, 0, request.max_per_host, request.skip_hosts)
        return cast(Claims, (await self.exchange(Caller(name), ToExchange(claim=once))).claim)


def _record_at_once(engine: Engine, recording: Recording) -> bytes | None:
    """Record without a switch of threads. Repeats need no lock.

    If the lock is taken or anything fails, no bit is set, and the general way waits or names the error.
    """
    lock, batch, receipt = engine.seen.bits.lock, recording.batch, recording.receipt
    try:
        if not receipt and batch.valid_count <= _LINKS_OF_A_PAGE and 1 not in (new := engine.check(batch)):
            return new
        if lock.acquire(blocking=False):
            try:
                return engine.record([recording])[0] if receipt else engine.add(batch)
            finally:
                lock.release()
    except (UrlseenError, OSError):
        pass
    return None
