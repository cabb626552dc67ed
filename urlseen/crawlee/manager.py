"""Crawlee's requests, kept on a filter's queue."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Sequence
from datetime import UTC, datetime
from typing import Any, Self

import msgspec
from crawlee import Request, RequestState, request_loaders
from crawlee.storage_clients.models import ProcessedRequest

from urlseen.api.client.clients import DEFAULT_SERVER, AsyncClient
from urlseen.api.client.steps import DEFAULT_LEASE_SECONDS, to_claim
from urlseen.api.limits import MAX_OUTCOME_CHARACTERS, MAX_PRIORITY
from urlseen.api.messages import Claim, Claims
from urlseen.api.operating import Stats
from urlseen.crawlee import payloads
from urlseen.crawlee.fetches import Fetches

logger = logging.getLogger("urlseen.crawlee")

# A crawler notices `stop()` and Ctrl-C only between waits.
_WAIT_SECONDS = 1
# How long the server's word that more URLs are ready saves asking again.
_TRUST_SECONDS = 0.5
# A request at the forefront has the seconds since then as its priority, so that the latest goes first.
_FOREFRONT_EPOCH = datetime(2025, 1, 1, tzinfo=UTC).timestamp()


class RequestManager(request_loaders.RequestManager):
    """Lets any number of crawlers share one crawl. A request stays on the queue until it is handled."""

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        filter: str = "default",
        *,
        lease_seconds: float = DEFAULT_LEASE_SECONDS,
        token: str | None = None,
        retry_seconds: float = 60,
    ) -> None:
        """Use the filter named `filter` on `server`, and create it on first use if it is missing.

        The requests of a process that dies go to others after `lease_seconds`.
        """
        self.client = AsyncClient(server, filter, token=token, retry_seconds=retry_seconds)
        self._lease_seconds = to_claim(lease_seconds=lease_seconds).lease_seconds
        self._closer: AsyncGenerator[None] | None = None
        self._has_filter = False
        # Two claims share a key if a lease ran out, or if another program queued the URL too.
        self._held: dict[str, list[tuple[Request, Claim]]] = {}
        self._waiting = asyncio.Lock()
        self._ready_until = 0.0
        self._forefront = 0
        self._fetches, self._is_watching = Fetches(), False

    async def add_request(
        self, request: str | Request, *, forefront: bool = False
    ) -> ProcessedRequest | None:
        """Queue a request unless its unique key is seen. Return None if it is blocked or refused."""
        request = self._transform_request(request)
        (seen,) = await self._enqueue([request], forefront)
        if seen is None:
            return None
        is_handled = False
        if seen:
            (entry,) = await self.client.queue.find([request.url], keys=[request.unique_key])
            is_handled = entry is None or entry.state == "failed"
        return _processed(request, was_present=seen, was_handled=is_handled)

    async def add_requests(
        self, requests: Sequence[str | Request], *, forefront: bool = False, **pacing: Any
    ) -> None:
        """Queue requests together. All are stored when this returns, so `pacing` has no effect."""
        await self._enqueue(self._transform_requests(requests), forefront)

    async def fetch_next_request(self) -> Request | None:
        """Claim a request that may be fetched now, or return None if none comes due within a second."""
        await self._open()
        if not self._is_watching:
            self._is_watching = True
            self._fetches.watch_crawlers_of(self)
        while True:
            answer = await self._claim(0)
            if not answer.claims and answer.unfinished > len(self._held) and not self._waiting.locked():
                async with self._waiting:
                    answer = await self._claim(_WAIT_SECONDS)
            if not answer.claims:
                return None
            (claim,) = answer.claims
            try:
                request = payloads.decode(claim)
            except ValueError as error:
                logger.error("%.200r is parked as failed: %s", claim.url, error)
                await self.client.queue.release([claim.id], error=f"Crawlee: {error}", fail=True)
            else:
                self._held.setdefault(request.unique_key, []).append((request, claim))
                return request

    async def mark_request_as_handled(self, request: Request) -> ProcessedRequest | None:
        """Finish a request. One that Crawlee has given up on is parked as failed."""
        if not (claim := self._claim_of(request)):
            return None
        fetch = self._fetches.take(request)
        if request.state == RequestState.ERROR:
            reason = f"Crawlee gave up after {request.retry_count} retries"
            await self._park(
                request, claim, f"{fetch.cause}; {reason}" if fetch.cause else reason, fetch.is_host_error
            )
        elif request.state == RequestState.SKIPPED:
            await self.client.queue.done([claim.id], outcome="Forbidden by robots.txt", attempted=False)
        else:
            await self.client.queue.done([claim.id], outcome=str(fetch.status) if fetch.status else None)
        self._let_go(request, claim)
        request.handled_at = request.handled_at or datetime.now(UTC)
        return _processed(request, was_present=True, was_handled=True)

    async def reclaim_request(self, request: Request, *, forefront: bool = False) -> ProcessedRequest | None:
        """Queue a request again as it is now, at the back or the front."""
        if not (claim := self._claim_of(request)):
            return None
        fetch = self._fetches.take(request)
        if fetch.is_host_error:
            # Crawlee limits its retries itself, so this uses no attempt, and must ask for the host's rest.
            await self.client.queue.release(
                [claim.id],
                error=fetch.cause,
                attempted=False,
                host_error=True,
                host_delay_seconds=(await self.client.hosts.get(claim.host)).delay_seconds
                if claim.host
                else 0,
                payloads=[_encoded(request)],
            )
        # A release would keep its place.
        elif await self._enqueue([request], forefront, replacing=claim) == [None]:
            await self._park(request, claim, "Crawlee's retry could not be queued")
        else:
            outcome = f"retried: {fetch.cause}"[:MAX_OUTCOME_CHARACTERS] if fetch.cause else "retried"
            await self.client.queue.done([claim.id], outcome=outcome.encode(errors="replace").decode())
        self._let_go(request, claim)
        return _processed(request, was_present=True, was_handled=False)

    async def is_empty(self) -> bool:
        """Say whether no request is pending. One that waits for its host's delay is pending."""
        # The crawler starts a task whenever this is false, and one that waits for the server is enough.
        async with self._waiting:
            pass
        return not (self._is_more_ready() or (await self._stats()).queue.pending)

    async def is_finished(self) -> bool:
        """Say whether no request is pending or claimed, by any process."""
        if self._held or self._is_more_ready():
            return False
        queue = (await self._stats()).queue
        if queue.pending or queue.claimed:
            return False
        if self._is_watching and queue.held and (left := await self.client.hosts._left_down()):
            logger.warning("%s", left)
        self._is_watching = False  # Another crawler may come next.
        return True

    async def get_total_count(self) -> int:
        return (await self._stats()).count

    async def get_handled_count(self) -> int:
        stats = await self._stats()
        queue = stats.queue
        return max(stats.count - queue.pending - queue.claimed - queue.scheduled - queue.held, 0)

    async def purge(self) -> None:
        """Do nothing: a crawler calls this before its second run, and others may share the crawl."""
        logger.warning("The shared crawl is not purged; drop() erases it.")

    async def drop(self) -> None:
        """Erase the filter with its queue. The next call starts an empty one."""
        await self._open()
        self.client.queue._leases.drop_all()
        await self.client.delete()
        await self.close()

    async def close(self) -> None:
        """Give back the requests that are still held. The end of `asyncio.run` does so too."""
        closer, self._closer = self._closer, None
        await (closer.aclose() if closer else self.client.close())

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _open(self) -> None:
        if not self._closer:
            self._closer = self._close_with_the_loop()
            await anext(self._closer)
        if not self._has_filter:
            await self.client._ensure()
            self._has_filter = True

    async def _close_with_the_loop(self) -> AsyncGenerator[None]:
        # Crawlee never closes a manager, but an event loop closes its generators before it ends.
        try:
            yield
        finally:
            self._closer, self._has_filter, self._ready_until = None, False, 0.0
            self._held, self._waiting = {}, asyncio.Lock()
            await self.client.close()

    async def _stats(self) -> Stats:
        await self._open()
        return await self.client.stats()

    async def _enqueue(
        self, requests: Sequence[Request], forefront: bool, replacing: Claim | None = None
    ) -> list[bool | None]:
        """Say of each request whether it was seen. One that the queue refuses is logged, and fails alone."""
        await self._open()
        encoded = {place: x for place, request in enumerate(requests) if (x := _encoded(request))}
        sent = [requests[place] for place in encoded]
        if not sent:
            return [None] * len(requests)
        step: dict[str, Any] = {
            "urls": [request.url for request in sent],
            "keys": [request.unique_key for request in sent],
            "payloads": list(encoded.values()),
            "priority": self._priorities([forefront or request.forefront for request in sent]),
        }
        if replacing:
            step |= {
                "force": True,
                "hosts": [replacing.host] if replacing.host[:1] not in ("", "*") else None,
            }
        answer = (await self.client.exchange(enqueue=step)).enqueue
        assert answer and isinstance(answer.seen, list)
        for error in answer.errors or ():
            if error.code != "blocked":
                logger.error("%.200r is not queued: %s", sent[error.index].url, error.message)
        seen = dict(zip(encoded, answer.seen, strict=True))
        return [seen.get(place) for place in range(len(requests))]

    def _priorities(self, at_forefront: list[bool]) -> int | list[int]:
        if not any(at_forefront):
            return 0
        self._forefront = min(max(self._forefront + 1, int(time.time() - _FOREFRONT_EPOCH)), MAX_PRIORITY)
        return [self._forefront * is_at_forefront for is_at_forefront in at_forefront]

    async def _claim(self, wait_seconds: float) -> Claims:
        # One at a time, so that no host's slot lies idle here. The client merges concurrent calls.
        answer = await self.client.queue.claim(
            1, lease_seconds=self._lease_seconds, wait_seconds=wait_seconds
        )
        self._ready_until = time.monotonic() + _TRUST_SECONDS if answer.next_due_seconds == 0 else 0
        return answer

    def _is_more_ready(self) -> bool:
        return time.monotonic() < self._ready_until

    async def _park(self, request: Request, claim: Claim, reason: str, host_error: bool = False) -> None:
        # `urlseen queue retry` then gives it all of its retries again.
        fresh = request.model_copy(update={"retry_count": 0}, deep=True)
        fresh.crawlee_data.session_rotation_count = None
        await self.client.queue.release(
            [claim.id], error=reason, fail=True, host_error=host_error, payloads=[_encoded(fresh)]
        )

    def _claim_of(self, request: Request) -> Claim | None:
        held = self._held.get(request.unique_key, [])
        return next((claim for ours, claim in held if ours is request), held[0][1] if held else None)

    def _let_go(self, request: Request, claim: Claim) -> None:
        if others := [pair for pair in self._held.pop(request.unique_key, []) if pair[1] is not claim]:
            self._held[request.unique_key] = others


def _encoded(request: Request) -> msgspec.Raw | None:
    try:
        return payloads.encode(request)
    except ValueError as error:
        logger.error("%.200r is not queued: %s", request.url, error)
        return None


def _processed(request: Request, was_present: bool, was_handled: bool) -> ProcessedRequest:
    return ProcessedRequest(
        unique_key=request.unique_key, was_already_present=was_present, was_already_handled=was_handled
    )
