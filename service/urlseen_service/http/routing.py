"""Routes as typed functions. Their annotations both decode requests and describe the API."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

import msgspec
from aiohttp import web

from urlseen import InvalidInput, Unavailable, UrlseenError
from urlseen.api.messages import IDEMPOTENCY_KEY, TRY
from urlseen.core.catalog import Catalog
from urlseen.core.dispatch.calls import SMALL_BYTES
from urlseen.core.dispatch.dispatcher import Caller, Dispatcher
from urlseen.core.engine import Engine
from urlseen.stores import DEFAULT_NAME
from urlseen.stores.receipts import Receipt
from urlseen_service.http import bodies, metrics, plain_text
from urlseen_service.http.access import Access
from urlseen_service.http.config import Config
from urlseen_service.http.failures import Refusal, failure_response

log = logging.getLogger("urlseen")

_MAX_IDEMPOTENCY_KEY = 200

Result = TypeVar("Result")
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


@dataclass
class Service:
    """What one worker's requests share."""

    config: Config
    catalog: Catalog
    dispatcher: Dispatcher
    snapshot_lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Call:
    """One request, and the ways to run work on the filter that it names."""

    __slots__ = ("name", "raw", "request", "service", "status")

    def __init__(self, service: Service, request: web.Request, name: str, raw: bytes) -> None:
        self.service, self.request, self.name, self.raw = service, request, name, raw
        self.status = 200

    async def run(self, work: Callable[[Engine], Result]) -> Result:
        """Run work that may wait for the disk, a lock or Redis."""
        return await self.service.dispatcher.run(self.name, work)

    async def run_heavy(self, work: Callable[[Engine], Result]) -> Result:
        """Run work that takes milliseconds of CPU or more."""
        return await self.service.dispatcher.run(self.name, work, heavy=True)

    def caller(self) -> Caller:
        headers, receipt = self.request.headers, None
        if (key := headers.get(IDEMPOTENCY_KEY)) is not None:
            if not 0 < len(key) <= _MAX_IDEMPOTENCY_KEY:
                raise InvalidInput(
                    f"an {IDEMPOTENCY_KEY} has 1 to {_MAX_IDEMPOTENCY_KEY} characters; a UUID suits"
                )
            number = headers.get(TRY, "")
            receipt = Receipt.of(key, self.raw, int(number) if number.isdecimal() and len(number) < 6 else 0)
        return Caller(self.name, len(self.raw), receipt, self._has_left)

    def _has_left(self) -> bool:
        return self.request.transport is None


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
            if len(raw) <= SMALL_BYTES:
                arguments["body"] = self._decode(request, raw)
            else:
                arguments["body"] = await asyncio.to_thread(self._decode, request, raw)
        call = Call(service, request, name, raw)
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


def lines_as(kind: Callable[..., Any]) -> Callable[[bytes], Any]:
    return lambda raw: kind(urls=plain_text.parse(raw))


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
