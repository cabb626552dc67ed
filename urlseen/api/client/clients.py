"""The two clients. All that they do is defined once, in `_Operations`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack
from urllib.parse import quote

from urlseen.api.client.asynchronous import AsyncDriver
from urlseen.api.client.batches import Rows, as_list, ask_many
from urlseen.api.client.blocking import BlockingDriver
from urlseen.api.client.hosts import Hosts
from urlseen.api.client.loop import ClaimLoop
from urlseen.api.client.merging import ask_check, ask_forget, ask_seen
from urlseen.api.client.operation import Driver, Routes, operation
from urlseen.api.client.protocol import Plan, Service, encode, given
from urlseen.api.client.queue import Queue
from urlseen.api.client.similar import Pages, Records
from urlseen.api.client.steps import DEFAULT_LEASE_SECONDS, Steps, to_enqueue
from urlseen.api.messages import Exchanged, Filters, InvalidInput, Stats, UnknownFilter

if TYPE_CHECKING:
    from urlseen.core.settings import Options

DEFAULT_SERVER = "http://127.0.0.1:8080"


class _Operations(Routes[Driver]):
    _driver_class: type[Driver]

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        filter: str = "default",
        *,
        token: str | None = None,
        timeout_seconds: float = 30,
        retry_seconds: float = 60,
    ) -> None:
        """Use the filter named `filter` on `server`. Nothing is sent until the first call.

        A request may take `timeout_seconds`. While the server is unavailable a call tries again, and
        raises `Unavailable` after `retry_seconds`.
        """
        service = Service(server, filter, token, timeout_seconds, retry_seconds)
        super().__init__(service, self._driver_class(service))
        self.queue: Queue[Driver] = Queue(service, self._driver)
        self.hosts: Hosts[Driver] = Hosts(service, self._driver)
        self.pages: Pages[Driver] = Pages(service, self._driver)
        self.records: Records[Driver] = Records(service, self._driver)
        self._own_path = "/filters/" + quote(filter, safe="")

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
        return (yield from ask_many(self._service, "/seen", _one_of(urls, keys), idempotency_key)).flags

    @operation
    def check_many(
        self, urls: Iterable[str] | None = None, *, keys: Iterable[str] | None = None
    ) -> Plan[list[bool | None]]:
        """Answer as `seen_many` does, recording nothing."""
        return (yield from ask_many(self._service, "/check", _one_of(urls, keys))).flags

    @operation
    def forget_many(
        self, urls: Iterable[str] | None = None, *, keys: Iterable[str] | None = None
    ) -> Plan[list[bool | None]]:
        """Make URLs or keys new again in a removable filter, and say of each whether it was there."""
        return (yield from ask_many(self._service, "/forget", _one_of(urls, keys))).flags

    @operation
    def explain(self, urls: Iterable[str]) -> Plan[list[str | None]]:
        """Return each URL's key under the filter's rules, or None if it is invalid. Records nothing."""
        rows = Rows({"urls": as_list("urls", urls)}, {"explain": True})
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
        hosts: Iterable[str | None] | None = None,
    ) -> Plan[list[bool | None]]:
        """Answer as `seen_many` does, and put the new URLs on the queue. None also marks a blocked URL.

        A key decides in place of its URL. `force` queues a URL although it is seen. `hosts` groups URLs
        under other names than their own hosts.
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
        self, limit: int = 1, *, lease_seconds: float = DEFAULT_LEASE_SECONDS, forever: bool = False
    ) -> ClaimLoop[Driver]:
        """Return a context manager that iterates over claims.

        Going on to the next claim marks the last one done; an exception or `break` releases it.
        The loop ends once no URL is pending or claimed by anyone, unless it is to wait `forever`.
        `limit` has no effect: a claim that was taken ahead of its turn would keep its host's slot idle.
        """
        return ClaimLoop(self.queue, lease_seconds, forever)

    @operation
    def stats(self) -> Plan[Stats]:
        """Return the filter's settings, its fill and the size of its queue."""
        return self._service.call("GET", self._service.on_filter("/stats"), Stats)

    @operation
    def filters(self) -> Plan[list[Stats]]:
        """Return the stats of every filter on the server."""
        return (yield from _Operations._survey.plan(self)).filters

    @operation
    def _survey(self) -> Plan[Filters]:
        return self._service.call("GET", "/filters", Filters)

    @operation
    def create(self, /, **settings: Unpack["Options"]) -> Plan[Stats]:
        """Create the filter unless it exists, and return its stats. Other settings raise `Conflict`."""
        return self._service.call("PUT", self._own_path, Stats, encode(given(settings)))

    @operation
    def _ensure(self) -> Plan[Stats]:
        """Create the filter only if it is missing, because a worker's token may not be allowed to."""
        try:
            return (yield from _Operations.stats.plan(self))
        except UnknownFilter:
            return (yield from _Operations.create.plan(self))

    @operation
    def delete(self) -> Plan[None]:
        """Erase the filter, with its queue, pages and records."""
        yield from self._service.call("DELETE", self._own_path, object)

    def _release_held(self) -> Plan[None]:
        return self.queue._give_back(self.queue._leases.drop_all())


class Client(_Operations[BlockingDriver]):
    """A blocking client of one filter. Threads may share it, and it survives a fork."""

    _driver_class = BlockingDriver

    def seen(self, url: str) -> bool:
        """Record a URL, and say whether it was seen before."""
        return bool(self._driver.join(ask_seen, url))

    def check(self, url: str) -> bool:
        """Say whether a URL is seen, recording nothing."""
        return bool(self._driver.join(ask_check, url))

    def forget(self, url: str) -> bool:
        """Make a URL new again in a removable filter, and say whether it was there."""
        return bool(self._driver.join(ask_forget, url))

    def close(self) -> None:
        """Release the claims that are still held, and close the connections."""
        self._driver.run(self._release_held())
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(_Operations[AsyncDriver]):
    """An asyncio client of one filter."""

    _driver_class = AsyncDriver

    async def seen(self, url: str) -> bool:
        """Record a URL, and say whether it was seen before."""
        return bool(await self._driver.join(ask_seen, url))

    async def check(self, url: str) -> bool:
        """Say whether a URL is seen, recording nothing."""
        return bool(await self._driver.join(ask_check, url))

    async def forget(self, url: str) -> bool:
        """Make a URL new again in a removable filter, and say whether it was there."""
        return bool(await self._driver.join(ask_forget, url))

    async def close(self) -> None:
        """Release the claims that are still held, and close the connections."""
        await self._driver.run(self._release_held())
        await self._driver.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _one_of(urls: Iterable[str] | None, keys: Iterable[str] | None) -> Rows:
    if urls is not None and keys is None:
        return Rows({"urls": as_list("urls", urls)})
    if keys is not None and urls is None:
        return Rows({"keys": as_list("keys", keys)})
    raise InvalidInput("Pass either urls or keys.")
