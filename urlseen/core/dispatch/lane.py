"""The one way in for a filter's changes.

The calls that arrive in a turn of the event loop are gathered. If none can block, they are applied there and
then. Otherwise they go to a thread, together with all that arrived while it was busy.
"""

import asyncio
import functools
from collections import deque

from urlseen.api.messages import UrlseenError
from urlseen.core.catalog import Catalog
from urlseen.core.dispatch.calls import LaneCall, apply

GROUP_SIZE = 4000
"""Of URLs, ids and claims. A larger group would gain little, and keep its first caller waiting."""
GROUP_BYTES = 4 * 1024 * 1024

_Waiting = tuple[LaneCall, asyncio.Future[None]]


class Lane:
    def __init__(self, catalog: Catalog, name: str) -> None:
        self._catalog, self._name = catalog, name
        self._loop = asyncio.get_running_loop()
        self._gathered: list[_Waiting] = []
        self._for_thread: deque[_Waiting] = deque()
        self._runner: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        return not (self._gathered or self._runner)

    def submit(self, call: LaneCall) -> asyncio.Future[None]:
        """Return a future that is done once the call has its answer or its error."""
        if not self._gathered:
            self._loop.call_soon(self._end_turn)
        self._gathered.append((call, applied := self._loop.create_future()))
        return applied

    def _end_turn(self) -> None:
        gathered, self._gathered = self._gathered, []
        # Beside an enqueue of the same URL, a plain record that went first would leave it seen and not
        # pending.
        if not (all(call.only_records for call, _ in gathered) and self._apply_at_once(gathered)):
            self._for_thread += gathered
            self._runner = self._runner or self._loop.create_task(self._apply_in_thread())

    def _apply_at_once(self, group: list[_Waiting]) -> bool:
        """Say whether that was possible. If not, nothing changed, and the thread waits or names the error."""
        calls, engine = [call for call, _ in group], self._catalog.opened.get(self._name)
        try:
            if not engine or not engine.data.try_lock([call.size for call in calls if call.receipt]):
                return False
            try:
                apply(calls, engine)
            finally:
                engine.seen.bits.lock.release()
        except (UrlseenError, OSError):
            return False
        except Exception as error:
            _answer(group, error)
        else:
            _answer(group, None)
        return True

    async def _apply_in_thread(self) -> None:
        try:
            while group := self._next_group():
                work = functools.partial(apply, [call for call, _ in group])
                try:
                    await self._loop.run_in_executor(None, self._catalog.use, self._name, work)
                except Exception as error:
                    _answer(group, error)
                else:
                    _answer(group, None)
        finally:
            self._runner = None

    def _next_group(self) -> list[_Waiting]:
        group: list[_Waiting] = []
        size = size_bytes = 0
        while self._for_thread:
            call = self._for_thread[0][0]
            size, size_bytes = size + call.size, size_bytes + call.size_bytes
            if group and (size > GROUP_SIZE or size_bytes > GROUP_BYTES):
                break
            group.append(self._for_thread.popleft())
        return group


def _answer(group: list[_Waiting], failure: Exception | None) -> None:
    for _, applied in group:
        if applied.done():
            continue
        if failure:
            applied.set_exception(failure)
        else:
            applied.set_result(None)
