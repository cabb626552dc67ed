"""From an error to an HTTP answer."""

import msgspec
from aiohttp import web

from urlseen.api.extras import MissingExtra
from urlseen.api.messages import (
    Conflict,
    DataLost,
    Failure,
    FilterFull,
    InvalidInput,
    Problem,
    TooLarge,
    Unavailable,
    UnknownFilter,
    UrlseenError,
    message_of,
)

# The first match counts, so a class comes before its base.
_STATUSES: dict[type[UrlseenError], int] = {
    TooLarge: 413,
    InvalidInput: 400,
    UnknownFilter: 404,
    Conflict: 409,
    FilterFull: 507,
    Unavailable: 503,
    DataLost: 503,
    MissingExtra: 501,
}


class Refusal(UrlseenError):
    """A failure that exists only in HTTP."""

    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message, code)
        self.status, self.headers = status, headers


def failure_response(error: UrlseenError) -> web.Response:
    if isinstance(error, Refusal):
        status, headers = error.status, error.headers
    else:
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
        headers = {"Retry-After": "1"} if status == 503 else None
    body = msgspec.json.encode(Failure(Problem(error.code, message_of(error))))
    response = web.Response(status=status, body=body, headers=headers, content_type="application/json")
    if status == 408:
        response.force_close()
    return response
