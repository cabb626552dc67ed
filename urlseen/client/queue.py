"""Claims on the queue, and the operator's view of it."""

import functools
import weakref
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlencode

import msgspec

from urlseen.client.batches import as_list, post_split
from urlseen.client.blocking import BlockingDriver
from urlseen.client.leases import Leases
from urlseen.client.operation import Driver, Routes, operation
from urlseen.client.protocol import Plan, Service, encode, logger
from urlseen.limits import MAX_CLAIMS
from urlseen.messages import Claims, QueuedUrl
from urlseen_bloom.errors import UrlseenError

DEFAULT_LEASE_SECONDS = 60
PAGE_ENTRIES = 1000


class _Page(msgspec.Struct):
    entries: list[QueuedUrl]
    next: str | None


class _Lost(msgspec.Struct):
    lost: list[str]


class _Count(msgspec.Struct):
    retried: int = 0
    dropped: int = 0


class Queue(Routes[Driver]):
    """A filter's queue. A claim's lease is renewed until it is done or released, or the client closes."""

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
        """Take up to `limit` pending URLs, waiting up to `wait_seconds` if there are none."""
        fields = {
            "limit": limit,
            "lease_seconds": lease_seconds,
            "wait_seconds": wait_seconds,
            "max_per_host": max_per_host,
            "skip_hosts": as_list("skip_hosts", skip_hosts),
        }
        target = self._service.on_filter("/claim")
        answer = yield from self._service.call(
            "POST", target, Claims, encode(fields), extra_seconds=max(0, wait_seconds)
        )
        self._leases.hold([claim.id for claim in answer.claims], lease_seconds)
        return answer

    @operation
    def done(self, ids: Iterable[str]) -> Plan[list[str]]:
        """Finish claims, and return the ids that were no longer held."""
        return self._settle("/done", ids, {})

    @operation
    def release(
        self,
        ids: Iterable[str],
        *,
        delay_seconds: float = 0,
        error: str | None = None,
        attempted: bool = True,
        fail: bool = False,
    ) -> Plan[list[str]]:
        """Give claims back, or with `fail` park them as failed. Return the ids that were no longer held."""
        # An exception's text may hold anything, and must not be the reason that a release fails.
        error = error and error[:1000].encode(errors="backslashreplace").decode()
        fields = {"delay_seconds": delay_seconds, "error": error, "attempted": attempted, "fail": fail}
        return self._settle("/release", ids, fields)

    @operation
    def extend(self, ids: Iterable[str], *, lease_seconds: float = DEFAULT_LEASE_SECONDS) -> Plan[list[str]]:
        """Make leases end `lease_seconds` from now, and return the ids that were no longer held."""
        ids = as_list("ids", ids)
        lost = yield from _send_ids(self._service, "/extend", ids, {"lease_seconds": lease_seconds})
        self._leases.drop(lost)
        self._leases.hold([id for id in ids if id in self._leases], lease_seconds)
        return lost

    @operation
    def retry(
        self, *, state: str | None = None, host: str | None = None, prefix: str | None = None
    ) -> Plan[int]:
        """Make failed URLs, or those in `state`, pending with fresh attempts. Return how many."""
        fields = {"state": state, "host": host, "prefix": prefix}
        return (yield from self._service.post("/queue/retry", fields, _Count)).retried

    @operation
    def drop(
        self, *, state: str | None = None, host: str | None = None, prefix: str | None = None
    ) -> Plan[int]:
        """Remove the entries that match, and count them. Their URLs stay seen."""
        fields = {"state": state, "host": host, "prefix": prefix}
        return (yield from self._service.post("/queue/drop", fields, _Count)).dropped

    @operation
    def entries(
        self,
        *,
        state: str | None = None,
        host: str | None = None,
        prefix: str | None = None,
        limit: int | None = None,
    ) -> Plan[list[QueuedUrl]]:
        """List the entries that match: all of them, or the first `limit`."""
        given = {"filter": self._service.filter, "state": state, "host": host, "prefix": prefix}
        query = {name: value for name, value in given.items() if value is not None}
        found: list[QueuedUrl] = []
        while limit is None or len(found) < limit:
            target = "/queue?" + urlencode({**query, "limit": min(limit or PAGE_ENTRIES, PAGE_ENTRIES)})
            page = yield from self._service.call("GET", target, _Page)
            found += page.entries
            if page.next is None:
                break
            query["after"] = page.next
        return found[:limit]

    def _give_back(self, ids: list[str], error: str | None = None) -> Plan[None]:
        """Release claims on the way out, where a failure would only hide the reason for leaving."""
        try:
            yield from Queue.release.plan(self, ids, error=error, attempted=error is not None)
        except UrlseenError as failure:
            logger.warning("%d claims will return when their leases run out: %s", len(ids), failure)

    def _settle(self, route: str, ids: Iterable[str], fields: Mapping[str, Any]) -> Plan[list[str]]:
        ids = as_list("ids", ids)
        # Dropped first: should the request fail, the leases run out and the URLs come back.
        self._leases.drop(ids)
        return (yield from _send_ids(self._service, route, ids, fields))


def _send_ids(service: Service, route: str, ids: list[str], fields: Mapping[str, Any]) -> Plan[list[str]]:
    parts = yield from post_split(service, route, {"ids": ids}, fields, MAX_CLAIMS, _Lost)
    return [id for part in parts for id in part.lost]


def _renew(service: Service, ids: list[str], lease_seconds: float) -> list[str]:
    driver = BlockingDriver(service)
    try:
        return driver.run(_send_ids(service, "/extend", ids, {"lease_seconds": lease_seconds}))
    finally:
        driver.close()
