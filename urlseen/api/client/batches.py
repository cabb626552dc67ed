"""Splitting what is too large for one request, or for one answer."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from urlseen.api.client.protocol import BodyTooLarge, Plan, Service, T, encode
from urlseen.api.limits import MAX_BODY_BYTES, MAX_URL_BYTES
from urlseen.api.messages import InvalidInput, ItemError, QueuedUrl, TooLarge

# Well under the service's limit, so that one caller's batch does not keep the others waiting.
URLS_PER_REQUEST = 10_000
ITEMS_PER_PAGE = 1000


class Rows:
    """A request's fields: `columns` have a value for each row, and `shared` ones hold for all rows."""

    __slots__ = ("columns", "count", "shared")

    def __init__(self, columns: dict[str, list[Any]], shared: dict[str, Any] | None = None) -> None:
        self.columns, self.shared = columns, shared or {}
        self.count, *others = set(map(len, columns.values()))
        if others:
            found = ", ".join(f"{len(column)} {name}" for name, column in columns.items())
            raise InvalidInput(f"These lists must be equally long: {found}.")

    def fields(self) -> dict[str, Any]:
        return self.shared | self.columns

    def between(self, start: int, stop: int) -> "Rows":
        return Rows({name: column[start:stop] for name, column in self.columns.items()}, self.shared)


class Answers(msgspec.Struct):
    seen: list[bool | None] = []
    forgotten: list[bool | None] = []
    keys: list[str | None] = []
    queued: list[QueuedUrl | None] = []
    errors: list[ItemError] = []

    @property
    def flags(self) -> list[bool | None]:
        return self.seen or self.forgotten


class _Part(NamedTuple):
    rows: Rows
    body: bytes
    # Its place in the splitting, which a repeat of the call arrives at again whatever limit it starts with.
    name: str


def as_list(name: str, values: Iterable[T]) -> list[T]:
    if type(values) is list:
        return values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidInput(f"{name} must be a list, not one {type(values).__name__}.")
    return list(values)


def fresh_key() -> str:
    return os.urandom(16).hex()


def post_rows(
    service: Service, route: str, rows: Rows, most: int, answer: type[T], idempotency_key: str | None = None
) -> Plan[list[T]]:
    """Send rows in requests of at most `most`, which are halved for as long as a proxy refuses their size.

    All bodies are made before any is sent, so that input which cannot be sent records nothing.
    """
    parts = [
        part
        for number, start in enumerate(range(0, rows.count, most))
        for part in _parts(rows if rows.count <= most else rows.between(start, start + most), str(number))
    ]
    parts.reverse()
    answers = []
    while parts:
        part = parts.pop()
        if len(part.body) > service.max_body_bytes and part.rows.count > 1:
            parts += reversed(list(_halves(part.rows, part.name)))
            continue
        key = idempotency_key and f"{idempotency_key}.{part.name}"
        try:
            target = service.on_filter(route)
            answers.append((yield from service.call("POST", target, answer, part.body, idempotency_key=key)))
        except BodyTooLarge:
            if part.rows.count == 1:
                raise
            parts.append(part)
    return answers


def ask_many(service: Service, route: str, rows: Rows, idempotency_key: str | None = None) -> Plan[Answers]:
    """Put any number of URLs or keys to `/seen`, `/check` or `/forget`."""
    key = (idempotency_key or fresh_key()) if route == "/seen" else None
    whole = Answers()
    for part in (yield from post_rows(service, route, rows, URLS_PER_REQUEST, Answers, key)):
        for invalid in part.errors:
            invalid.index += len(whole.flags)
        whole.errors += part.errors
        whole.seen += part.seen
        whole.forgotten += part.forgotten
        whole.keys += part.keys
        whole.queued += part.queued or [None] * len(part.keys)
    return whole


def read_pages(
    service: Service, route: str, kind: type[Any], field: str, limit: int | None, **query: object
) -> Plan[list[Any]]:
    """Return the items in `field` of a listing's pages: all of them, or the first `limit`."""
    found: list[Any] = []
    while limit is None or len(found) < limit:
        size = ITEMS_PER_PAGE if limit is None else min(limit - len(found), ITEMS_PER_PAGE)
        page = yield from service.call("GET", service.on_filter(route, limit=size, **query), kind)
        found += getattr(page, field)
        if page.next is None:
            break
        query["after"] = page.next
    return found


def _parts(rows: Rows, name: str) -> Iterator[_Part]:
    try:
        body = encode(rows.fields())
    except InvalidInput:
        body = b""
    if not body or (rows.count == 1 and len(body) > MAX_URL_BYTES):
        texts = rows.columns.keys() & {"urls", "keys"}
        rows = Rows(rows.columns | {x: list(map(_sendable, rows.columns[x])) for x in texts}, rows.shared)
        body = encode(rows.fields())
    if len(body) <= MAX_BODY_BYTES:
        yield _Part(rows, body, name)
    elif rows.count == 1:
        raise TooLarge(f"One item takes {len(body):,} bytes; a request holds {MAX_BODY_BYTES:,}.")
    else:
        yield from _halves(rows, name)


def _halves(rows: Rows, name: str) -> Iterator[_Part]:
    yield from _parts(rows.between(0, rows.count // 2), name + "a")
    yield from _parts(rows.between(rows.count // 2, rows.count), name + "b")


def _sendable(text: object) -> object:
    """Swap a URL that no request can carry for one that the service refuses too, so that it fails alone."""
    if not isinstance(text, str):
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return ""
    return text[: MAX_URL_BYTES + 1]
