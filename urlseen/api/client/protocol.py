"""What the operations say to a service, free of I/O.

Every operation is a plan: a generator that yields a `Request` to have it sent, a `Join` to have a call
merged with those of other callers, or a number of seconds to be paused for, and returns its result.
A driver carries plans out, blocking or under asyncio. The service is a server, or for `Filter` an engine.
"""

import asyncio
import concurrent.futures
import errno
import itertools
import logging
import os
import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from urlseen.api.limits import MAX_BODY_BYTES, RECEIPT_SECONDS
from urlseen.api.messages import (
    IDEMPOTENCY_KEY,
    TRY,
    Conflict,
    DataLost,
    Failure,
    FilterFull,
    InvalidInput,
    TooLarge,
    Unavailable,
    UnknownFilter,
    UrlseenError,
)

logger = logging.getLogger("urlseen.client")

T = TypeVar("T")

FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 2.0
STORE_FULL = "store_full"

_ERROR_BY_STATUS: dict[int, type[UrlseenError]] = {
    400: InvalidInput,
    408: Unavailable,
    409: Conflict,
    413: TooLarge,
    429: Unavailable,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
    507: FilterFull,
}
_HEADER_VALUE = re.compile(r"[!-~]+( +[!-~]+)*")


class Route(NamedTuple):
    method: str
    path: str
    """As the server declares it, with at most one part in braces."""
    part: str = ""
    query: Mapping[str, Any] = {}


class Request(NamedTuple):
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes
    timeout_seconds: float


class Reply(NamedTuple):
    status: int
    body: bytes


class Join(NamedTuple):
    merger: "Merger"
    call: Any


# A driver answers a request with a `Reply`, or with the `OSError` that prevented one.
Plan = Generator[Request | Join | float, Any, T]

Future = asyncio.Future[Any] | concurrent.futures.Future[Any]


class Merger(NamedTuple):
    send: Callable[["Service", list[tuple[Any, Future]]], Plan[None]]
    """Sends calls together, and settles each one's future. The calls that arrive meanwhile form the next
    group, which starts as soon as this plan ends or pauses."""
    undo: Callable[["Service", Any], Plan[None]] | None = None
    """Takes an answer that came for a caller who was cancelled before it could read it."""


class BodyTooLarge(TooLarge):
    """A request that a smaller one may replace. It has changed nothing."""


class Key(NamedTuple):
    """An idempotency key. Of a fresh one we know how often it was sent, and tell the server."""

    text: str
    is_fresh: bool = False

    @classmethod
    def fresh(cls) -> "Key":
        return cls(os.urandom(12).hex(), True)


class Service(ABC):
    filter: str
    max_body_bytes = MAX_BODY_BYTES
    is_remote: bool
    """Whether calls gain by being merged, a claim can wait there, and answers can be lost."""

    @abstractmethod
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
        """Have one request answered. Without `waits_for_room`, a full store raises at once."""

    def post(self, path: str, fields: Mapping[str, Any], answer: type[T]) -> Plan[T]:
        return self.call(Route("POST", path), answer, encode(given(fields)))


class Server(Service):
    """Where the service is, which filter to use, and how long to keep trying."""

    is_remote = True

    def __init__(
        self, url: str, filter: str, token: str | None, timeout_seconds: float, retry_seconds: float
    ) -> None:
        try:
            address = urlsplit(url)
            self.port = address.port or {"http": 80, "https": 443}[address.scheme]
        except (ValueError, KeyError):
            address = urlsplit("")
        if address.scheme not in ("http", "https") or not address.hostname or address.query:
            raise InvalidInput("The server's address must look like http://127.0.0.1:8080.")
        if "@" in address.netloc or not _HEADER_VALUE.fullmatch(address.netloc + address.path):
            raise InvalidInput("Write the server's address in ASCII, and pass any token apart from it.")
        if timeout_seconds <= 0 or retry_seconds < 0:
            raise InvalidInput("timeout_seconds must be above 0, and retry_seconds 0 or more.")
        if timeout_seconds + retry_seconds >= RECEIPT_SECONDS:
            raise InvalidInput(
                f"timeout_seconds plus retry_seconds must be under {RECEIPT_SECONDS}: "
                "after that the server no longer knows its first answer."
            )
        self.host = address.hostname
        self.uses_tls = address.scheme == "https"
        self.origin = f"{address.scheme}://{address.netloc}"
        self.filter = filter
        self._prefix = address.path.rstrip("/")
        self._filter_query = "" if filter == "default" else urlencode({"filter": filter})
        self._timeout_seconds = timeout_seconds
        self._retry_seconds = retry_seconds
        self._headers = {"Host": address.netloc, "Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = "Bearer " + _header_value("token", token)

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
        """Send one request until it is answered, refused for good, or `retry_seconds` have passed."""
        target, tries = self._target(route), itertools.count(1)

        def request() -> Request:
            headers = self._headers
            if key and key.is_fresh:
                headers = {**headers, IDEMPOTENCY_KEY: key.text, TRY: str(next(tries))}
            elif key:
                headers = {**headers, IDEMPOTENCY_KEY: _header_value("idempotency_key", key.text)}
            return Request(route.method, target, headers, body, self._timeout_seconds + extra_seconds)

        # The wall clock also runs while this machine sleeps, as the server's receipts do.
        deadline = time.time() + self._retry_seconds
        pause = FIRST_PAUSE_SECONDS
        reply = yield request()
        if isinstance(reply, _STALE_CONNECTION) and time.time() < deadline + self._timeout_seconds:
            reply = yield request()
        while True:
            try:
                return self._read(reply, answer)
            except BodyTooLarge:
                self.max_body_bytes = min(self.max_body_bytes, len(body) - 1)
                raise
            except Unavailable as error:
                if error.code == STORE_FULL and not waits_for_room:
                    raise
                if pause == FIRST_PAUSE_SECONDS and time.time() < deadline:
                    logger.warning("%s Trying again for up to %g s.", error, self._retry_seconds)
                yield max(0.0, min(pause * random.uniform(0.5, 1), deadline - time.time()))
                if time.time() >= deadline:
                    raise
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            reply = yield request()

    def _target(self, route: Route) -> str:
        path, query = route.path, self._filter_query
        if route.part:
            path = path.partition("{")[0] + quote(route.part, safe="*", errors="replace")
        if route.query and (fields := given(route.query)):
            query = "&".join(filter(None, (query, urlencode(fields, errors="replace"))))
        return (
            f"{self._prefix}{path}?{query}"
            if query and not path.startswith("/filters")
            else self._prefix + path
        )

    def _read(self, reply: Reply | OSError, answer: type[T]) -> T:
        if isinstance(reply, OSError):
            cause = "it timed out" if isinstance(reply, TimeoutError) else str(reply).rstrip(".")
            if reply.errno == errno.ECONNREFUSED:
                cause = "nothing listens there; start `urlseen serve` or check the address"
            # A certificate that is refused now will be refused next time too.
            kind = UrlseenError if isinstance(reply, ValueError) else Unavailable
            raise kind(f"No answer from urlseen at {self.origin}: {cause}.") from reply
        try:
            if 200 <= reply.status < 300:
                return msgspec.json.decode(reply.body or b"null", type=answer)
            problem = msgspec.json.decode(reply.body, type=Failure).error
        except msgspec.DecodeError:
            raise self._foreign(reply) from None
        if problem.code == "too_many_values":
            raise BodyTooLarge(problem.message, problem.code)
        # These two share their statuses with errors of other kinds.
        for kind in (DataLost, UnknownFilter):
            if problem.code == kind.code:
                raise kind(problem.message)
        raise _ERROR_BY_STATUS.get(reply.status, UrlseenError)(problem.message, problem.code)

    def _foreign(self, reply: Reply) -> UrlseenError:
        """Return the error for an answer from a proxy, or from some other program on that port."""
        if reply.status == 413:
            return BodyTooLarge(
                f"A proxy at {self.origin} refuses a request as too large. Raise its limit, "
                "which in nginx is client_max_body_size."
            )
        kind = Unavailable if _ERROR_BY_STATUS.get(reply.status) is Unavailable else UrlseenError
        return kind(
            f"{self.origin} answered with status {reply.status}, but not as urlseen does: "
            f"{reply.body[:80]!r}. Check the address and any proxy."
        )


# How a kept connection fails once the other side has closed it. That is no outage, so it costs no pause.
_STALE_CONNECTION = (ConnectionResetError, BrokenPipeError)


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def encode(body: object) -> bytes:
    try:
        return msgspec.json.encode(body)
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        raise InvalidInput(f"This cannot be sent as JSON: {error}.") from error


def _header_value(name: str, value: str) -> str:
    if not _HEADER_VALUE.fullmatch(value):
        raise InvalidInput(f"The {name} must be printable ASCII on one line, with no space at its ends.")
    return value
