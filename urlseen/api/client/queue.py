"""Claims on the queue, and the operator's view of it."""

import functools
import time
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from urlseen.api.client import merging
from urlseen.api.client.batches import (
    ITEMS_PER_PAGE,
    Rows,
    as_list,
    as_texts,
    ask_many,
    post_rows,
    read_pages,
)
from urlseen.api.client.blocking import BlockingDriver
from urlseen.api.client.leases import Leases
from urlseen.api.client.operation import Driver, Routes, operation
from urlseen.api.client.protocol import Plan, Route, Service, given, logger
from urlseen.api.client.steps import (
    DEFAULT_LEASE_SECONDS,
    Steps,
    send_claim,
    to_claim,
    to_enqueue,
    to_finish,
    to_release,
)
from urlseen.api.limits import MAX_CLAIMS
from urlseen.api.messages import Claims, Exchanged, Extended, History, QueuedUrl, ToClaim, UrlseenError
from urlseen.api.operating import (
    Attention,
    Block,
    Blocks,
    Dropped,
    Finding,
    Lifted,
    QueuePage,
    Retried,
    Summary,
)
from urlseen.api.waiting import ends_wait, pause_after

# A wait on the server ends early when the crawl does, but not if it ended just before the wait began.
# So the first wait is short, and each further one is this many times as long.
_FIRST_WAIT_SECONDS = 0.25
_WAIT_GROWTH = 8


class Queue(Routes[Driver]):
    """A filter's queue.

    A client renews a claim's lease until it is done or released, or the client closes. `Filter` does so only
    in the loop of `claims()`, so that another process can settle a claim that this one took.
    """

    def __init__(self, service: Service, driver: Driver) -> None:
        super().__init__(service, driver)
        self._leases = Leases(functools.partial(_renew, service))
        weakref.finalize(self, self._leases.drop_all)

    @operation
    def claim(
        self,
        limit: int = 20,
        *,
        lease_seconds: float = DEFAULT_LEASE_SECONDS,
        wait_seconds: float = 0,
        max_per_host: int | None = None,
        skip_hosts: Iterable[str] = (),
    ) -> Plan[Claims]:
        """Take up to `limit` URLs that may be fetched now, waiting up to `wait_seconds` if there are none."""
        claim = to_claim(limit, lease_seconds, wait_seconds, max_per_host, skip_hosts)
        answer = (yield from self._exchange(Steps(claim=claim))).claim
        assert answer
        return answer

    @operation
    def done(
        self,
        ids: Iterable[str],
        *,
        again_seconds: float | Sequence[float | None] | None = None,
        changed: bool | Sequence[bool | None] | None = None,
        payloads: Iterable[Any] | None = None,
        outcome: str | Sequence[str | None] | None = None,
        attempted: bool | Sequence[bool] = True,
    ) -> Plan[list[str]]:
        """Finish claims, with an `outcome` for the log. Return the ids that were no longer held.

        A URL is pending again after `again_seconds`. With `changed` instead, the server picks the interval.
        """
        rows = to_finish(ids, again_seconds, changed, payloads, outcome, attempted)
        answer = (yield from self._exchange(Steps(done=rows))).done
        assert answer
        return answer.lost

    @operation
    def release(
        self,
        ids: Iterable[str],
        *,
        delay_seconds: float = 0,
        error: str | None = None,
        attempted: bool = True,
        fail: bool = False,
        host_delay_seconds: float = 0,
        payloads: Iterable[Any] | None = None,
        host_error: bool = False,
        again_seconds: float | None = None,
    ) -> Plan[list[str]]:
        """Give claims back, or with `fail` park them as failed. Return the ids that were no longer held.

        `host_delay_seconds` pauses their hosts for every worker. With `host_error` they back off.
        """
        rows = to_release(
            ids,
            delay_seconds,
            error,
            attempted,
            fail,
            host_delay_seconds,
            payloads,
            host_error,
            again_seconds,
        )
        answer = (yield from self._exchange(Steps(release=rows))).release
        assert answer
        return answer.lost

    @operation
    def extend(self, ids: Iterable[str], *, lease_seconds: float = DEFAULT_LEASE_SECONDS) -> Plan[list[str]]:
        """Make leases end `lease_seconds` from now, and return the ids that were no longer held."""
        ids = as_list("ids", ids)
        lost = yield from _extend(self._service, ids, lease_seconds)
        self._leases.drop(lost)
        self._leases.hold([id for id in ids if id in self._leases], lease_seconds)
        return lost

    @operation
    def retry(
        self,
        *,
        state: str | None = None,
        host: str | None = None,
        prefix: str | None = None,
        pattern: str | None = None,
        urls: Iterable[str] | None = None,
        priority: int | None = None,
    ) -> Plan[int]:
        """Make failed URLs, or those in `state` or in `urls`, pending with fresh attempts.

        Return how many.
        """
        fields = _selection(state, host, prefix, pattern, urls) | {"priority": priority}
        return (yield from self._service.post("/queue/retry", fields, Retried)).retried

    @operation
    def drop(
        self,
        *,
        state: str | None = None,
        host: str | None = None,
        prefix: str | None = None,
        pattern: str | None = None,
        urls: Iterable[str] | None = None,
        block: bool = False,
    ) -> Plan[int]:
        """Remove the entries that match, and count them. Their URLs stay seen.

        `block` also keeps the host, prefix or pattern off the queue from now on.
        """
        fields = _selection(state, host, prefix, pattern, urls) | {"block": block}
        return (yield from self._service.post("/queue/drop", fields, Dropped)).dropped

    @operation
    def blocks(self) -> Plan[list[Block]]:
        """List the hosts, prefixes and patterns that are kept off the queue."""
        return (yield from self._service.call(Route("GET", "/queue/blocks"), Blocks)).blocks

    @operation
    def unblock(
        self, *, host: str | None = None, prefix: str | None = None, pattern: str | None = None
    ) -> Plan[int]:
        """Lift a block, or with no argument all of them. Return how many."""
        route = Route("DELETE", "/queue/blocks", query=_selection(None, host, prefix, pattern))
        return (yield from self._service.call(route, Lifted)).lifted

    @operation
    def entries(
        self,
        *,
        state: str | None = None,
        host: str | None = None,
        prefix: str | None = None,
        pattern: str | None = None,
        limit: int | None = None,
    ) -> Plan[list[QueuedUrl]]:
        """List the entries that match: all of them, or the first `limit`."""
        selection = _selection(state, host, prefix, pattern)
        return read_pages(self._service, "/queue", QueuePage, "entries", limit, **selection)

    @operation
    def summary(
        self,
        *,
        state: str | None = None,
        host: str | None = None,
        prefix: str | None = None,
        pattern: str | None = None,
    ) -> Plan[Summary]:
        """Count the entries that match, in all and by their commonest prefixes."""
        selection = _selection(state, host, prefix, pattern)
        return self._service.call(Route("GET", "/queue/summary", query=selection), Summary)

    @operation
    def attention(self) -> Plan[list[Finding]]:
        """List the hosts that need a look, by cause, as the status page does."""
        return (yield from self._service.call(Route("GET", "/queue/attention"), Attention)).findings

    @operation
    def _put_back(self, histories: list[History], /, **arguments: Any) -> Plan[list[bool | None]]:
        """Enqueue URLs with what a listing said of their past."""
        rows = to_enqueue(**arguments)
        answer = (
            yield from self._exchange(Steps(Rows(rows.columns | {"histories": histories}, rows.shared)))
        ).enqueue
        assert answer and isinstance(answer.seen, list)
        return answer.seen

    @operation
    def _page(self, /, **query: str | None) -> Plan[QueuePage]:
        return self._service.call(Route("GET", "/queue", query={"limit": ITEMS_PER_PAGE, **query}), QueuePage)

    @operation
    def _recover(self) -> Plan[object]:
        return self._service.post("/queue/recover", {}, object)

    @operation
    def find(
        self, urls: Iterable[str] | None = None, *, keys: Iterable[str | None] | None = None
    ) -> Plan[list[QueuedUrl | None]]:
        """Return each URL's entry, or None if it is not on the queue. Give a key beside a URL that has one.

        With keys alone, the server must search every host.
        """
        columns = given({"urls": urls and as_texts("urls", urls), "keys": keys and as_list("keys", keys)})
        if not any(columns.values()):
            return []
        return (yield from ask_many(self._service, "/check", Rows(columns, {"explain": True}))).queued

    @operation
    def blocked(self, urls: Iterable[str]) -> Plan[list[bool | None]]:
        """Say of each URL whether a block keeps it off the queue. None marks an invalid one."""
        rows = Rows({"urls": as_texts("urls", urls)}, {"explain": True})
        return (yield from ask_many(self._service, "/check", rows)).blocked

    def _exchange(self, steps: Steps, waits_if_over: bool = True, renews: bool = False) -> Plan[Exchanged]:
        """Take the steps, and keep track of the leases that they end and begin."""
        for settled in (steps.done, steps.release):
            if settled:
                # Dropped first: should the request fail, the leases run out and the URLs come back.
                self._leases.drop(settled.columns["ids"])
        claim = steps.claim
        if claim and claim.wait_seconds:
            # A wait would hold back the answers to the other steps, and to other callers.
            steps.claim = msgspec.structs.replace(claim, wait_seconds=0)
        answer = yield from merging.exchange(self._service, steps)
        if claim and answer.claim:
            if not answer.claim.claims and (answer.claim.unfinished or waits_if_over):
                answer.claim = yield from _wait_for_claims(self._service, claim, answer.claim)
            if renews or self._service.is_remote:
                self._leases.hold([taken.id for taken in answer.claim.claims], claim.lease_seconds)
        return answer

    def _give_back(self, ids: list[str], error: str | None = None, host_error: bool = False) -> Plan[None]:
        """Release claims on the way out, where a failure would only hide the reason for leaving."""
        try:
            yield from Queue.release.plan(
                self, ids, error=error, attempted=error is not None, host_error=host_error
            )
        except UrlseenError as failure:
            logger.warning("%d claims will return when their leases run out: %s", len(ids), failure)


def _selection(
    state: str | None,
    host: str | None,
    prefix: str | None,
    pattern: str | None,
    urls: Iterable[str] | None = None,
) -> dict[str, Any]:
    listed = None if urls is None else as_list("urls", urls)
    return given({"state": state, "host": host, "prefix": prefix, "pattern": pattern, "urls": listed})


def _wait_for_claims(service: Service, claim: ToClaim, answer: Claims) -> Plan[Claims]:
    """Go on from an answer without claims, until there are some, the crawl ends, or the wait is over."""
    deadline = time.monotonic() + claim.wait_seconds
    seconds = _FIRST_WAIT_SECONDS if answer.unfinished else claim.wait_seconds
    left = claim.wait_seconds
    # More can be ready if other callers' claims filled the answer.
    is_ready = answer.next_due_seconds == 0 and not (claim.max_per_host or claim.skip_hosts)
    while left > 0 or is_ready:
        before, wait = answer, max(min(seconds, left), 0)
        if not service.is_remote:
            yield min(pause_after(before), wait)
        answer = yield from send_claim(service, msgspec.structs.replace(claim, wait_seconds=wait))
        if ends_wait(before, answer) or (service.is_remote and seconds >= left):
            break
        left, seconds, is_ready = deadline - time.monotonic(), min(seconds * _WAIT_GROWTH, left), False
    return answer


def _extend(service: Service, ids: list[str], lease_seconds: float) -> Plan[list[str]]:
    rows = Rows({"ids": ids}, {"lease_seconds": lease_seconds})
    parts = yield from post_rows(service, "/extend", rows, MAX_CLAIMS, Extended)
    return [id for part in parts for id in part.lost]


def _renew(service: Service, ids: list[str], lease_seconds: float) -> list[str]:
    driver = BlockingDriver(service)
    try:
        return driver.run(_extend(service, ids, lease_seconds))
    finally:
        driver.close()
