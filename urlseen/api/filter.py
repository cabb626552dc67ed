"""The Python API without a server: the clients' operations, carried out by an engine in this process."""

import contextlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

import msgspec

from urlseen.api.client.blocking import BlockingDriver
from urlseen.api.client.operations import Operations
from urlseen.api.client.protocol import Key, Plan, Route, Service, T, given
from urlseen.api.messages import InvalidInput, ToExchange, ToRecord, UnknownFilter
from urlseen.core import operations
from urlseen.core.catalog import NO_CAPS, Catalog
from urlseen.core.dispatch.calls import LaneCall, apply
from urlseen.core.engine import Engine
from urlseen.core.settings import Options, Settings
from urlseen.stores import DEFAULT_NAME, locate
from urlseen.stores.receipts import Receipt
from urlseen.urls.batch import Batch
from urlseen_bloom.flags import opposite

if TYPE_CHECKING:
    from urlseen.pages import PageIndex
    from urlseen.records import RecordIndex


class Filter(Operations[BlockingDriver]):
    """A set of URLs that may call a new one seen, at most at its error rate, and never forgets by accident.

    Of all threads, processes and servers that record one URL in one store, exactly one hears "new".
    `store` is "memory", a folder, a `.bloom` file or a Redis address. A filter reopens with no settings,
    and refuses one that contradicts its own.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] = "memory",
        name: str = DEFAULT_NAME,
        *,
        create: bool = True,
        **settings: Unpack[Options],
    ) -> None:
        self._local = _InProcess(store, name, settings, create)
        super().__init__(self._local, BlockingDriver(self._local))

    def __contains__(self, url: str) -> bool:
        return self.check(url)

    @property
    def pages(self) -> "PageIndex":
        return self._engine.pages

    @property
    def records(self) -> "RecordIndex":
        return self._engine.records

    def close(self) -> None:
        """Sync, and close the store."""
        self._driver.run(self._release_held())
        self._local.catalog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _engine(self) -> Engine:
        return self._local.engine

    # These two skip JSON, which would cost more than the filter itself.

    def _about_one(self, path: str, url: str) -> Plan[bool]:
        batch = self._engine.batch([url])
        batch.require_valid()
        return bool(self._flags(path, batch)[0])
        yield

    def _about_many(
        self, path: str, field: str, items: list[str], key: str | None = None
    ) -> Plan[list[bool | None]]:
        if key:
            return (yield from super()._about_many(path, field, items, key))
        batch = self._engine.batch(items) if field == "urls" else self._engine.batch(None, items)
        return batch.answers(self._flags(path, batch))

    def _flags(self, path: str, batch: Batch) -> bytes:
        if path == "/forget":
            return self._engine.forget(batch)
        return opposite(self._engine.add(batch) if path == "/seen" else self._engine.check(batch))


class _InProcess(Service):
    """Answers as a server would. It stays with the filter that it opened, even if that is replaced."""

    is_remote = False

    def __init__(
        self, location: str | os.PathLike[str], name: str, settings: Mapping[str, Any], create: bool
    ) -> None:
        store, self.filter = locate(location, name)
        self.catalog = Catalog(store, Settings(), NO_CAPS)
        try:
            self.engine = self.catalog.opened[self.filter] = Engine.open(store, self.filter, settings, create)
        except BaseException:
            store.close()
            raise

    def call(
        self,
        route: Route,
        answer: type[T],
        body: bytes = b"",
        *,
        key: Key | None = None,
        extra_seconds: float = 0,
        waits_for_room: bool = True,
    ) -> Plan[T]:
        try:
            answered = self._answer(
                route, body, Receipt.of(key.text, body) if key and not key.is_fresh else None
            )
        except msgspec.ValidationError as error:
            raise InvalidInput(f"bad argument: {error}") from None
        except RecursionError:
            raise InvalidInput("a payload is nested too deeply") from None
        return msgspec.json.decode(msgspec.json.encode(answered), type=answer)
        yield

    def _answer(self, route: Route, body: bytes, receipt: Receipt | None) -> object:
        if route.path == "/exchange":
            return self._exchange(
                LaneCall(operations.as_exchange(msgspec.json.decode(body, type=ToExchange)), receipt)
            ).answer
        if route.path == "/seen":
            return self._exchange(
                LaneCall(ToExchange(msgspec.json.decode(body, type=ToRecord)), receipt)
            ).answer.enqueue
        operation = operations.ALL[route.method, route.path]
        arguments: dict[str, Any] = {operation.part: route.part} if operation.part else {}
        if operation.body_type:
            arguments["body"] = msgspec.json.decode(body, type=operation.body_type)
        if operation.query_type:
            arguments["query"] = msgspec.convert(given(route.query), operation.query_type)
        if not operation.takes_catalog:
            return operation.run(self.engine, **arguments)
        answer = operation.run(
            self.catalog, **({"name": self.filter} if operation.takes_name else {}) | arguments
        )
        with contextlib.suppress(UnknownFilter):
            self.engine = self.catalog.get(self.filter)  # It may have been deleted and made again.
        return answer

    def _exchange(self, job: LaneCall) -> LaneCall:
        apply([job], self.engine)
        if job.error:
            raise job.error
        return job
