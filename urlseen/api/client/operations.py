"""The operations on a filter, each defined once for every way to reach it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from urlseen.api.client.batches import Rows, as_list, as_texts, ask_many
from urlseen.api.client.hosts import Hosts
from urlseen.api.client.loop import ClaimLoop
from urlseen.api.client.merging import ABOUT_ONE_URL
from urlseen.api.client.operation import Driver, Routes, operation
from urlseen.api.client.protocol import Join, Plan, Route, Service, encode, given
from urlseen.api.client.queue import Queue
from urlseen.api.client.steps import DEFAULT_LEASE_SECONDS, Steps, to_enqueue
from urlseen.api.messages import Exchanged, InvalidInput, UnknownFilter
from urlseen.api.operating import Filters, LogPage, Stats

if TYPE_CHECKING:
    from urlseen.core.settings import Options


class Operations(Routes[Driver]):
    """All that `Filter`, `Client` and `AsyncClient` can do."""

    def __init__(self, service: Service, driver: Driver) -> None:
        super().__init__(service, driver)
        self.queue: Queue[Driver] = Queue(service, driver)
        self.hosts: Hosts[Driver] = Hosts(service, driver)

    @operation
    def seen(self, url: str) -> Plan[bool]:
        """Record a URL, and say whether it was seen before."""
        return self._about_one("/seen", url)

    @operation
    def add(self, url: str) -> Plan[bool]:
        """Record a URL, and say whether it is new: the opposite of `seen`."""
        return not (yield from self._about_one("/seen", url))

    @operation
    def check(self, url: str) -> Plan[bool]:
        """Say whether a URL is seen, recording nothing."""
        return self._about_one("/check", url)

    @operation
    def forget(self, url: str) -> Plan[bool]:
        """Make a URL new again in a removable filter, and say whether it was there."""
        return self._about_one("/forget", url)

    @operation
    def seen_many(
        self,
        urls: Iterable[str] | None = None,
        *,
        keys: Iterable[str] | None = None,
        idempotency_key: str | None = None,
    ) -> Plan[list[bool | None]]:
        """Record URLs or opaque keys, and say of each whether it was seen before. None marks an invalid one.

        If this raises, some may have been recorded. Repeat it with the same `idempotency_key` to hear the
        first answers, or treat them all as new.
        """
        return self._about_many("/seen", *_one_of(urls, keys), idempotency_key)

    @operation
    def check_many(
        self, urls: Iterable[str] | None = None, *, keys: Iterable[str] | None = None
    ) -> Plan[list[bool | None]]:
        """Answer as `seen_many` does, recording nothing."""
        return self._about_many("/check", *_one_of(urls, keys))

    @operation
    def forget_many(
        self, urls: Iterable[str] | None = None, *, keys: Iterable[str] | None = None
    ) -> Plan[list[bool | None]]:
        """Make URLs or keys new again in a removable filter, and say of each whether it was there."""
        return self._about_many("/forget", *_one_of(urls, keys))

    @operation
    def explain(self, urls: Iterable[str]) -> Plan[list[str | None]]:
        """Return each URL's key under the filter's rules, or None if it is invalid. Records nothing."""
        rows = Rows({"urls": as_texts("urls", urls)}, {"explain": True})
        return (yield from ask_many(self._service, "/check", rows)).keys

    @operation
    def enqueue(
        self,
        urls: Iterable[str],
        *,
        keys: Iterable[str | None] | None = None,
        payloads: Iterable[Any] | None = None,
        priority: int | Sequence[int] = 0,
        force: bool | Sequence[bool] = False,
        delay_seconds: float | Sequence[float] = 0,
        hosts: str | Iterable[str | None] | None = None,
    ) -> Plan[list[bool | None]]:
        """Answer as `seen_many` does, and put the new URLs on the queue. None also marks a blocked URL.

        A key decides in place of its URL. `force` queues a URL although it is seen. `hosts` groups URLs
        under one other name than their own hosts, or under one for each.
        """
        rows = to_enqueue(urls, keys, payloads, priority, force, delay_seconds, hosts)
        answer = (yield from self.queue._exchange(Steps(enqueue=rows))).enqueue
        assert answer and isinstance(answer.seen, list)
        return answer.seen

    @operation
    def exchange(
        self,
        *,
        enqueue: Mapping[str, Any] | None = None,
        done: Mapping[str, Any] | None = None,
        release: Mapping[str, Any] | None = None,
        claim: Mapping[str, Any] | None = None,
    ) -> Plan[Exchanged]:
        """Take these steps in this order, in one request if they fit. A refusal stops the later ones.

        Each holds the arguments of the method of its name, as in `done={"ids": [claim.id]}`.
        """
        return self.queue._exchange(Steps.of(enqueue=enqueue, done=done, release=release, claim=claim))

    def claims(
        self, *, lease_seconds: float = DEFAULT_LEASE_SECONDS, forever: bool = False
    ) -> ClaimLoop[Driver]:
        """Return a context manager that iterates over claims.

        Going on to the next claim marks the last one done; an exception or `break` releases it.
        The loop ends once no URL is pending or claimed by anyone, unless it is to wait `forever`.
        """
        return ClaimLoop(self.queue, self.hosts, lease_seconds, forever)

    @operation
    def log(
        self,
        *,
        after: str | None = None,
        limit: int = 100,
        host: str | None = None,
        url: str | None = None,
        outcome: str | None = None,
        latest: bool = False,
    ) -> Plan[LogPage]:
        """Return a page of the log of visits, oldest first. Its `next` is the `after` of the next page."""
        query = {"after": after, "limit": limit, "host": host, "url": url, "outcome": outcome}
        return self._service.call(Route("GET", "/log", query=query | {"latest": latest or None}), LogPage)

    @operation
    def stats(self) -> Plan[Stats]:
        """Return the filter's settings, its fill and the size of its queue."""
        return self._service.call(Route("GET", "/stats"), Stats)

    @operation
    def filters(self) -> Plan[list[Stats]]:
        """Return the stats of every filter in the store."""
        return (yield from Operations._survey.plan(self)).filters

    @operation
    def _survey(self) -> Plan[Filters]:
        return self._service.call(Route("GET", "/filters"), Filters)

    @operation
    def create(self, /, **settings: Unpack["Options"]) -> Plan[Stats]:
        """Create the filter unless it exists, and return its stats. Other settings raise `Conflict`."""
        return self._service.call(self._own("PUT"), Stats, encode(given(settings)))

    @operation
    def _ensure(self) -> Plan[Stats]:
        """Create the filter only if it is missing, because a worker's token may not be allowed to."""
        try:
            return (yield from Operations.stats.plan(self))
        except UnknownFilter:
            return (yield from Operations.create.plan(self))

    @operation
    def delete(self) -> Plan[None]:
        """Erase the filter, with its queue, pages and records."""
        yield from self._service.call(self._own("DELETE"), object)

    @operation
    def reset(self) -> Plan[Stats]:
        """Start the crawl over: erase all but the filter's settings, its host rules and its blocks."""
        self.queue._leases.drop_all()
        return self._service.post("/reset", {}, Stats)

    @operation
    def sync(self) -> Plan[None]:
        """Make what was recorded survive a power cut, and free what has expired."""
        yield from self._service.post("/sync", {}, object)

    def _own(self, method: str) -> Route:
        return Route(method, "/filters/{name}", self._service.filter)

    def _about_one(self, path: str, url: str) -> Plan[bool]:
        return bool((yield Join(ABOUT_ONE_URL[path], url)))

    def _about_many(
        self, path: str, field: str, items: list[str], key: str | None = None
    ) -> Plan[list[bool | None]]:
        return (yield from ask_many(self._service, path, Rows({field: as_texts(field, items)}), key)).flags

    def _release_held(self) -> Plan[None]:
        return self.queue._give_back(self.queue._leases.drop_all())


def _one_of(urls: Iterable[str] | None, keys: Iterable[str] | None) -> tuple[str, list[str]]:
    if urls is not None and keys is None:
        return "urls", as_list("urls", urls)
    if keys is not None and urls is None:
        return "keys", as_list("keys", keys)
    raise InvalidInput("Pass either urls or keys.")
