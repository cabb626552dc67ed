"""The claims that wait for one filter's queue. However many they are, they cost one look between them."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from urlseen.api.messages import Claims
from urlseen.api.waiting import POLL_SECONDS, ends_wait, pause_after
from urlseen.frontier.entries import Want


@dataclass(eq=False)
class _Waiter:
    want: Want
    deadline: float
    has_left: Callable[[], bool]
    last: Claims
    answer: asyncio.Future[Claims]


class Waiters:
    def __init__(self, look: Callable[[Want], Awaitable[Claims]]) -> None:
        self._look = look
        self._waiting: list[_Waiter] = []
        self._woken = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._is_stopping = False

    async def wait(self, want: Want, first: Claims, deadline: float, has_left: Callable[[], bool]) -> Claims:
        """Wait after a first look that found nothing."""
        waiter = _Waiter(want, deadline, has_left, first, asyncio.get_running_loop().create_future())
        self._waiting.append(waiter)
        if pause_after(first) < POLL_SECONDS or deadline < time.monotonic() + POLL_SECONDS:
            self.wake()  # The watcher may be sleeping for longer.
        self._watcher = self._watcher or asyncio.create_task(self._watch(first))
        return await waiter.answer

    @property
    def is_idle(self) -> bool:
        return not self._watcher

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()

    async def _watch(self, look: Claims) -> None:
        # A failure ends the waits as if nothing had come. The callers' next claims meet it.
        with contextlib.suppress(Exception):
            while self._waiting and not self._is_stopping:
                left = min(waiter.deadline for waiter in self._waiting) - time.monotonic()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(pause_after(look), left)):
                        await self._woken.wait()
                self._woken.clear()
                look = await self._serve() or look
        for waiter in self._waiting:
            _end(waiter)
        self._waiting, self._watcher = [], None

    async def _serve(self) -> Claims | None:
        """Claim for the waiters in order, for ever more at once, until nothing more is ready."""
        for waiter in self._waiting:
            if self._is_stopping or waiter.has_left():  # Its claims would sit idle for their whole lease.
                _end(waiter)
        present = line = [waiter for waiter in self._waiting if not waiter.answer.done()]
        look, count = None, 1
        while line:
            some, line = line[:count], line[count:]
            look = (await asyncio.gather(*map(self._look_for, some)))[-1]
            if look.next_due_seconds != 0:
                break
            if look.claims:
                count *= 2
            else:  # What is ready is on hosts that this waiter skips.
                line = [waiter for waiter in line if waiter.want.skip_hosts != some[-1].want.skip_hosts]
        if look:
            nothing, now = Claims([], look.unfinished, look.next_due_seconds), time.monotonic()
            for waiter in present:
                before, waiter.last = waiter.last, nothing
                if ends_wait(before, nothing) or now >= waiter.deadline:
                    _end(waiter)
        self._waiting = [waiter for waiter in self._waiting if not waiter.answer.done()]
        return look

    async def _look_for(self, waiter: _Waiter) -> Claims:
        look = await self._look(waiter.want)
        if look.claims:
            waiter.last = look
            _end(waiter)
        return look


def _end(waiter: _Waiter) -> None:
    if not waiter.answer.done():
        waiter.answer.set_result(waiter.last)
