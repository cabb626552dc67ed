"""A worker's loop over claims."""

import contextlib
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Generic

from urlseen.api.client.asynchronous import AsyncDriver
from urlseen.api.client.blocking import BlockingDriver
from urlseen.api.client.hosts import Hosts
from urlseen.api.client.operation import Driver
from urlseen.api.client.protocol import Plan, logger
from urlseen.api.client.queue import Queue
from urlseen.api.client.steps import Steps, to_claim, to_finish
from urlseen.api.messages import Claim, InvalidInput, UrlseenError

# A wait ends sooner if a URL comes, or if another worker finishes the last one.
WAIT_SECONDS = 5


class ClaimLoop(Generic[Driver]):
    """Gives claims one by one. A claim is done only when the `for` that got it asks for the next.

    So tasks or threads may each run a `for` over it, and one that starts after an exception finishes nothing.
    It claims one URL at a time, in the request that finishes the last, and so holds no slot that is idle.
    """

    def __init__(
        self, queue: Queue[Driver], hosts: Hosts[Driver], lease_seconds: float, forever: bool
    ) -> None:
        self._queue: Queue[Driver] = queue
        self._hosts: Hosts[Driver] = hosts
        self._lease_seconds = lease_seconds
        self._forever = forever
        self._started: set[str] = set()
        # Started by a `for` that was left. Their release waits, since only `__exit__` may learn the cause.
        self._abandoned: deque[Claim] = deque()
        self._is_open = self._has_ended = False

    def __enter__(self: "ClaimLoop[BlockingDriver]") -> Iterable[Claim]:
        self._is_open = True
        return self

    def __iter__(self: "ClaimLoop[BlockingDriver]") -> Iterator[Claim]:
        self._require_open()
        claim = None
        while claim := self._queue._driver.run(self._advance(claim)):
            try:
                yield claim
            except GeneratorExit:
                self._abandoned.append(claim)
                raise

    def __exit__(
        self: "ClaimLoop[BlockingDriver]", kind: object, error: BaseException | None, trace: object
    ) -> None:
        self._queue._driver.run(self._leave(error))

    async def __aenter__(self: "ClaimLoop[AsyncDriver]") -> AsyncIterable[Claim]:
        self._is_open = True
        return self

    async def __aiter__(self: "ClaimLoop[AsyncDriver]") -> AsyncIterator[Claim]:
        self._require_open()
        claim = None
        while claim := await self._queue._driver.run(self._advance(claim)):
            try:
                yield claim
            except GeneratorExit:
                self._abandoned.append(claim)
                raise

    async def __aexit__(
        self: "ClaimLoop[AsyncDriver]", kind: object, error: BaseException | None, trace: object
    ) -> None:
        await self._queue._driver.run(self._leave(error))

    def _require_open(self) -> None:
        if not self._is_open:
            raise InvalidInput("Loop inside `with client.claims() as claims:`, which gives claims back.")

    def _advance(self, last: Claim | None) -> Plan[Claim | None]:
        steps = Steps()
        if last:
            self._started.discard(last.id)
            steps.done = to_finish(self._held([last.id]))
        while True:
            while claim := _take(self._abandoned):
                self._started.discard(claim.id)
                yield from self._queue._give_back(self._held([claim.id]), "The loop over claims was left.")
            if self._is_open:
                steps.claim = to_claim(1, self._lease_seconds, WAIT_SECONDS)
            # Without `forever`, there is nothing to wait for once the crawl is over.
            answer = (yield from self._queue._exchange(steps, waits_if_over=self._forever, renews=True)).claim
            if answer is None:
                return None
            for claim in answer.claims:
                self._started.add(claim.id)
                if self._is_open:
                    return claim
                # Another task left the `with` while this one was claiming.
                yield from self._leave(None)
            if not (answer.unfinished or self._forever):
                # A host that is down is tried again at some time, so then something is due.
                if answer.next_due_seconds is not None and not self._has_ended:
                    self._has_ended = True
                    with contextlib.suppress(UrlseenError):
                        if left := (yield from Hosts._left_down.plan(self._hosts)):
                            logger.warning("%s", left)
                return None
            steps = Steps()

    def _leave(self, error: BaseException | None) -> Plan[None]:
        self._is_open = False
        # Ctrl-C, cancellation and `break` are not the URL's fault, so they use up none of its attempts.
        cause = f"{type(error).__name__}: {error}" if isinstance(error, Exception) else None
        return self._queue._give_back(
            self._held(self._started.copy()), cause, isinstance(error, ConnectionError | TimeoutError)
        )

    def _held(self, ids: Iterable[str]) -> list[str]:
        return [id for id in ids if id in self._queue._leases]


def _take(claims: deque[Claim]) -> Claim | None:
    # One step, since another thread may take the last.
    try:
        return claims.popleft()
    except IndexError:
        return None
