"""A worker's loop over claims."""

from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Generic

from urlseen.client.asynchronous import AsyncDriver
from urlseen.client.blocking import BlockingDriver
from urlseen.client.operation import Driver
from urlseen.client.protocol import Plan
from urlseen.client.queue import Queue
from urlseen.queue.queue import Claim

# A wait ends sooner if a URL comes, or if another worker finishes the last one.
WAIT_SECONDS = 5


class ClaimLoop(Generic[Driver]):
    """Gives claims one by one. Asking for the next marks the last one done; leaving early releases it."""

    def __init__(self, queue: Queue[Driver], limit: int, lease_seconds: float, forever: bool) -> None:
        self._queue: Queue[Driver] = queue
        self._limit = limit
        self._lease_seconds = lease_seconds
        self._forever = forever
        self._unstarted: deque[Claim] = deque()
        self._current: list[str] = []

    def __enter__(self: "ClaimLoop[BlockingDriver]") -> Iterator[Claim]:
        return iter(lambda: self._queue._driver.run(self._advance()), None)

    def __exit__(
        self: "ClaimLoop[BlockingDriver]", kind: object, error: BaseException | None, trace: object
    ) -> None:
        self._queue._driver.run(self._leave(error))

    async def __aenter__(self: "ClaimLoop[AsyncDriver]") -> AsyncIterator[Claim]:
        async def claims() -> AsyncIterator[Claim]:
            while claim := await self._queue._driver.run(self._advance()):
                yield claim

        return claims()

    async def __aexit__(
        self: "ClaimLoop[AsyncDriver]", kind: object, error: BaseException | None, trace: object
    ) -> None:
        await self._queue._driver.run(self._leave(error))

    def _advance(self) -> Plan[Claim | None]:
        finished, self._current = self._held(self._current), []
        yield from Queue.done.plan(self._queue, finished)
        wait_seconds = 0
        while True:
            while self._unstarted:
                claim = self._unstarted.popleft()
                if self._held([claim.id]):
                    self._current = [claim.id]
                    return claim
            answer = yield from Queue.claim.plan(
                self._queue, self._limit, lease_seconds=self._lease_seconds, wait_seconds=wait_seconds
            )
            if not (answer.claims or answer.unfinished or self._forever):
                return None
            self._unstarted.extend(answer.claims)
            wait_seconds = WAIT_SECONDS

    def _leave(self, error: BaseException | None) -> Plan[None]:
        current = self._held(self._current)
        unstarted = self._held([claim.id for claim in self._unstarted])
        self._queue._leases.drop(current + unstarted)
        # Ctrl-C, cancellation and `break` are not the URL's fault, so they use up none of its attempts.
        cause = f"{type(error).__name__}: {error}" if isinstance(error, Exception) else None
        yield from self._queue._give_back(current, cause)
        yield from self._queue._give_back(unstarted)

    def _held(self, ids: list[str]) -> list[str]:
        return [id for id in ids if id in self._queue._leases]
