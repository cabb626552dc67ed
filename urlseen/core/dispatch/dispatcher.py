"""Takes each call to its filter's lane or to a thread, slices large batches, and lets claims wait."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar, cast

from msgspec.structs import replace

from urlseen.api.messages import (
    Claims,
    Exchanged,
    Seen,
    ToCheck,
    ToClaim,
    ToExchange,
    ToRecord,
    ToRelease,
    UrlseenError,
)
from urlseen.core.catalog import Catalog
from urlseen.core.dispatch.calls import LaneCall, is_small
from urlseen.core.dispatch.lane import Lane
from urlseen.core.dispatch.slices import Slicer
from urlseen.core.dispatch.waiting import Waiters
from urlseen.core.engine import Engine
from urlseen.core.recording import Recording, seen_in_json, size_of
from urlseen.frontier.entries import Want
from urlseen.stores.receipts import Receipt
from urlseen_bloom.local import LocalBits

Result = TypeVar("Result")


class Caller(NamedTuple):
    name: str
    """The filter's."""
    size_bytes: int = 0
    receipt: Receipt | None = None
    has_left: Callable[[], bool] = bool


class Dispatcher:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # Pages and records have threads of their own, so that they never keep URLs waiting for one.
        self._heavy_threads = ThreadPoolExecutor(2, "heavy")
        self._lanes: dict[tuple[str, bool], Lane] = {}
        self._slicer = Slicer()
        self._waiters: dict[str, Waiters] = {}
        self.is_stopping = False

    async def run(self, name: str, work: Callable[[Engine], Result], heavy: bool = False) -> Result:
        """Run work that may wait for the disk, a lock or Redis. `heavy` work takes milliseconds of CPU."""
        threads = self._heavy_threads if heavy else None
        return await asyncio.get_running_loop().run_in_executor(threads, self._catalog.use, name, work)

    async def check(self, caller: Caller, request: ToCheck) -> Seen:
        """A check takes no lock, so it never stands in the lane behind a writer that waits for one."""
        count, engine = size_of(request, takes_both=request.explain), self._local(caller.name)
        if engine and not request.explain:
            if count > 1 and not is_small(count, caller.size_bytes):
                return await self._slicer.run(
                    request, caller.size_bytes, lambda part, _: self.check(Caller(caller.name), part)
                )
            self._note_company(caller)
            with contextlib.suppress(
                UrlseenError, OSError
            ):  # The catalog follows a filter, or names the error.
                return engine.look_up(request)
        return await self.run(caller.name, lambda engine: engine.look_up(request))

    async def record(self, caller: Caller, request: ToRecord) -> Seen:
        call = LaneCall(ToExchange(request), caller.receipt, caller.size_bytes)
        if call.only_records:
            self._note_company(caller)
        elif (
            call.size > 1
            and not request.enqueue
            and (engine := self._local(caller.name))
            and engine.settings.grow
        ):
            # A filter that may not grow refuses a batch as a whole.
            return await self._record_in_slices(caller, request, engine)
        return cast(Seen, (await self._apply(caller.name, call)).enqueue)

    async def exchange(self, caller: Caller, request: ToExchange) -> Exchanged:
        started, name = time.monotonic(), caller.name
        self._note_company(caller)
        answer = await self._apply(name, call := LaneCall(request, caller.receipt, caller.size_bytes))
        claim, look = request.claim, answer.claim
        if claim and look and claim.wait_seconds and not self.is_stopping:
            has_ended_job = call.orders and not look.unfinished
            if not (look.claims or has_ended_job):
                waiters = self._waiters.setdefault(name, Waiters(functools.partial(self._look, name)))
                want = replace(cast(Want, call.want), void_tokens=())
                answer.claim = await waiters.wait(want, look, started + claim.wait_seconds, caller.has_left)
        if answer.claim and answer.claim.claims and caller.has_left():
            ids = [taken.id for taken in answer.claim.claims]
            await self._apply(name, LaneCall(ToExchange(release=ToRelease(ids, attempted=False))))
        return answer

    def tidy(self) -> None:
        """Drop the lanes and waiting rooms that are not in use, such as those of deleted filters."""
        self._lanes = {name: lane for name, lane in self._lanes.items() if not lane.is_idle}
        self._waiters = {name: room for name, room in self._waiters.items() if not room.is_idle}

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

    async def _apply(self, name: str, call: LaneCall) -> Exchanged:
        engine, urls = self._catalog.opened.get(name), call.request.enqueue
        # Enqueues that wait for replicas or a sync have a lane to themselves.
        key = name, bool(urls and urls.enqueue and engine and engine.data.enqueues_wait_long)
        await (self._lanes.get(key) or self._lanes.setdefault(key, Lane(self._catalog, name))).submit(call)
        if call.error:
            self._catalog.troubles.note(name, call.error)
            raise call.error
        if call.orders or (call.recording and call.recording.arrivals):
            self.wake(name)
        return call.answer

    def _note_company(self, caller: Caller) -> None:
        # The slices of a large batch have no size, and are no company for it.
        if caller.size_bytes:
            self._slicer.note_company()

    def _local(self, name: str) -> Engine | None:
        engine = self._catalog.opened.get(name)
        return engine if engine and isinstance(engine.seen.bits, LocalBits) else None

    async def _record_in_slices(self, caller: Caller, request: ToRecord, engine: Engine) -> Seen:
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

        return await self._slicer.run(request, caller.size_bytes, record)

    async def _look(self, name: str, want: Want) -> Claims:
        call = LaneCall(ToExchange(claim=ToClaim(want.limit)))
        call.want = want
        return cast(Claims, (await self._apply(name, call)).claim)
