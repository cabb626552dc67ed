"""Routes as typed functions. Their annotations both decode requests and describe the API."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

import msgspec
from aiohttp import web

from urlseen import InvalidInput, Unavailable, UnknownFilter, UrlseenError
from urlseen.backends import DEFAULT_NAME
from urlseen.catalog import Catalog
from urlseen.engine import Engine
from urlseen_bloom.local import LocalStore
from urlseen_service import bodies, metrics
from urlseen_service.access import Access
from urlseen_service.config import Config
from urlseen_service.failures import Refusal, failure_response

log = logging.getLogger("urlseen")

# Decoding more than this would hold up the other requests.
SMALL_BODY_BYTES = 256 * 1024

Result = TypeVar("Result")
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


@dataclass
class Service:
    """What one worker's requests share."""

    config: Config
    catalog: Catalog
    # Pages and records have threads of their own, so that they never keep /seen waiting for one.
    heavy_threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(2, "heavy"))
    snapshot_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    queue_changed: asyncio.Event = field(default_factory=asyncio.Event)
    is_stopping: bool = False

    def wake_claimers(self) -> None:
        self.queue_changed.set()
        self.queue_changed.clear()


class Call:
    """One request, and the ways to run work on the filter that it names."""

    __slots__ = ("name", "raw", "request", "service", "status")

    def __init__(self, service: Service, request: web.Request, name: str, raw: bytes) -> None:
        self.service, self.request, self.name, self.raw = service, request, name, raw
        self.status = 200

    async def run(self, work: Callable[[Engine], Result]) -> Result:
        """Run work that may wait for the disk, a lock or Redis."""
        return await asyncio.to_thread(self.service.catalog.use, self.name, work)

    async def run_heavy(self, work: Callable[[Engine], Result]) -> Result:
        """Run work that takes milliseconds of CPU or more."""
        service, loop = self.service, asyncio.get_running_loop()
        return await loop.run_in_executor(service.heavy_threads, service.catalog.use, self.name, work)

    async def run_brief(self, work: Callable[[Engine], Result]) -> Result:
        """Run work that is quicker than a switch of threads, provided that the filter is local and free."""
        engine = self.service.catalog.opened.get(self.name)
        if engine and isinstance(store := engine.bloom.store, LocalStore) and store.lock.acquire(False):
            try:
                return work(engine)
            except UnknownFilter:
                pass  # It was replaced, and `run` follows the name.
            finally:
                store.lock.release()
        return await self.run(work)


@dataclass
class Route:
    """A handler takes the `Call`, and may take a `body` and a `query` of the types that it declares."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    takes_filter: bool = True
    needs_token: bool = True
    content_type: str = "application/json"
    headers: tuple[str, ...] = ()
    from_lines: Callable[[bytes], Any] | None = None
    """Makes the body of a `text/plain` request."""
    in_bulk: Callable[[Call], Awaitable[Any]] | None = None
    """Answers a large JSON body before it is decoded, or returns None."""

    def __post_init__(self) -> None:
        hints = get_type_hints(self.handler, include_extras=True)
        self.body_type: Any = hints.get("body")
        self.query_type: Any = hints.get("query")
        self.answer_type: Any = hints["return"]
        self.description = inspect.getdoc(self.handler) or ""

    def bind(self, service: Service, access: Access) -> Callable[[web.Request], Awaitable[web.Response]]:
        latency = metrics.REQUEST_SECONDS.labels(self.path)

        async def handle(request: web.Request) -> web.Response:
            started = time.perf_counter()
            try:
                access.check(request, self.needs_token)
                response = await self._answer(service, request)
            except Exception as error:
                response = failure_response(_expected(error))
                metrics.FAILURES.labels(self.path, response.status).inc()
            latency.observe(time.perf_counter() - started)
            return response

        return handle

    async def _answer(self, service: Service, request: web.Request) -> web.Response:
        name, raw = DEFAULT_NAME, b""
        arguments: dict[str, Any] = {}
        if self.query_type or request.rel_url.raw_query_string:
            name, arguments = self._read_query(request)
        if self.body_type:
            raw = await bodies.read(request)
        call, answer = Call(service, request, name, raw), None
        if len(raw) > SMALL_BODY_BYTES:
            if self.in_bulk and not _is_text(request):
                answer = await self.in_bulk(call)
            if answer is None:
                arguments["body"] = await asyncio.to_thread(self._decode, request, raw)
        elif self.body_type:
            arguments["body"] = self._decode(request, raw)
        if answer is None:
            answer = await self.handler(call, **arguments)
        if isinstance(answer, web.Response):
            return answer
        return web.Response(status=call.status, body=msgspec.json.encode(answer), headers=_JSON)

    def _decode(self, request: web.Request, raw: bytes) -> Any:
        if self.from_lines and _is_text(request):
            return self.from_lines(raw)
        return bodies.decode(raw, self.body_type)

    def _read_query(self, request: web.Request) -> tuple[str, dict[str, Any]]:
        query = dict(request.query)
        if len(query) < len(request.query):
            raise InvalidInput("a query parameter is given twice")
        name = query.pop("filter", DEFAULT_NAME) if self.takes_filter else DEFAULT_NAME
        if self.query_type:
            try:
                return name, {"query": msgspec.convert(query, self.query_type, strict=False)}
            except msgspec.ValidationError as error:
                raise InvalidInput(f"bad query: {error}") from None
        # A mistyped ?filter= must not fall through to the default filter.
        if query and self.takes_filter:
            raise InvalidInput(
                f"unknown query parameter {next(iter(query))[:80]!r}; the only one is `filter`"
            )
        return name, {}


class Routes(list[Route]):
    def add(self, method: str, path: str, **options: Any) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append(Route(method, path, handler, **options))
            return handler

        return register


_JSON = {"Content-Type": "application/json"}


def _is_text(request: web.Request) -> bool:
    return request.headers.get("Content-Type", "").lower().startswith("text/plain")


def _expected(error: Exception) -> UrlseenError:
    if isinstance(error, UrlseenError):
        return error
    if isinstance(error, OSError):
        return Unavailable(f"the store cannot serve: {error}")
    log.error("a request failed", exc_info=error)
    return Refusal(500, "internal_error", "the server met a fault of its own; its log has the details")
