"""The conversation with the service, free of I/O.

Every operation is a plan: a generator that yields a `Request` to have it sent, or a number of seconds
to be paused for, and returns its result. A driver carries plans out, blocking or under asyncio.
"""

import errno
import logging
import random
import re
import time
from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from urlseen.limits import RECEIPT_SECONDS
from urlseen_bloom import errors
from urlseen_bloom.errors import DataLost, InvalidInput, Unavailable, UrlseenError

logger = logging.getLogger("urlseen.client")

T = TypeVar("T")

FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 2.0

_ERROR_BY_STATUS: dict[int, type[UrlseenError]] = {
    400: InvalidInput,
    408: Unavailable,
    409: errors.Conflict,
    413: errors.TooLarge,
    429: Unavailable,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
    507: errors.FilterFull,
}
_HEADER_VALUE = re.compile(r"[!-~]+( +[!-~]+)*")


class Request(NamedTuple):
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes
    timeout_seconds: float


class Reply(NamedTuple):
    status: int
    body: bytes


# A driver answers a request with a `Reply`, or with the `OSError` that prevented one.
Plan = Generator[Request | float, Any, T]


class _Problem(msgspec.Struct):
    code: str
    message: str


class _Refusal(msgspec.Struct):
    error: _Problem


class Service:
    """Where the service is, which filter to use, and how long to keep trying."""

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
        self._filter_query = urlencode({"filter": filter})
        self._timeout_seconds = timeout_seconds
        self._retry_seconds = retry_seconds
        self._headers = {"Host": address.netloc, "Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = "Bearer " + _header_value("token", token)

    def on_filter(self, route: str) -> str:
        return f"{route}?{self._filter_query}"

    def post(self, route: str, fields: Mapping[str, Any], answer: type[T]) -> Plan[T]:
        return self.call("POST", self.on_filter(route), answer, encode(fields))

    def call(
        self,
        method: str,
        target: str,
        answer: type[T],
        body: bytes = b"",
        *,
        idempotency_key: str | None = None,
        extra_seconds: float = 0,
    ) -> Plan[T]:
        """Send one request until it is answered, refused for good, or `retry_seconds` have passed."""
        headers = self._headers
        if idempotency_key:
            headers = {**headers, "Idempotency-Key": _header_value("idempotency_key", idempotency_key)}
        request = Request(method, self._prefix + target, headers, body, self._timeout_seconds + extra_seconds)
        # The wall clock also runs while this machine sleeps, as the server's receipts do.
        deadline = time.time() + self._retry_seconds
        pause = FIRST_PAUSE_SECONDS
        reply = yield request
        if isinstance(reply, _STALE_CONNECTION) and time.time() < deadline + self._timeout_seconds:
            reply = yield request
        while True:
            try:
                return self._read(reply, answer)
            except Unavailable as error:
                if pause == FIRST_PAUSE_SECONDS and time.time() < deadline:
                    logger.warning("%s Trying again for up to %g s.", error, self._retry_seconds)
                yield max(0.0, min(pause * random.uniform(0.5, 1), deadline - time.time()))
                if time.time() >= deadline:
                    raise
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            reply = yield request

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
            problem = msgspec.json.decode(reply.body, type=_Refusal).error
        except msgspec.DecodeError:
            # A proxy in front of a server that is down, or some other program on that port.
            kind = Unavailable if _ERROR_BY_STATUS.get(reply.status) is Unavailable else UrlseenError
            raise kind(
                f"{self.origin} answered with status {reply.status}, but not as urlseen does: "
                f"{reply.body[:80]!r}. Check the address and any proxy."
            ) from None
        # These two share their statuses with errors of other kinds.
        for kind in (DataLost, errors.UnknownFilter):
            if problem.code == kind.code:
                raise kind(problem.message)
        raise _ERROR_BY_STATUS.get(reply.status, UrlseenError)(problem.message, problem.code)


# How a kept connection fails once the other side has closed it. That is no outage, so it costs no pause.
_STALE_CONNECTION = (ConnectionResetError, BrokenPipeError)


def encode(fields: Mapping[str, Any]) -> bytes:
    """Return a request's body, without the fields that were not given."""
    try:
        return msgspec.json.encode({name: value for name, value in fields.items() if value is not None})
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        raise InvalidInput(f"This cannot be sent as JSON: {error}.") from error


def _header_value(name: str, value: str) -> str:
    if not _HEADER_VALUE.fullmatch(value):
        raise InvalidInput(f"The {name} must be printable ASCII on one line, with no space at its ends.")
    return value
