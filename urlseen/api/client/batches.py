"""Splitting what is too large for one request, or for one answer."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from urlseen.api.client.protocol import BodyTooLarge, Key, Plan, Route, Service, T, encode
from urlseen.api.limits import MAX_BODY_BYTES, MAX_URL_BYTES
from urlseen.api.messages import InvalidInput, ItemError, QueuedUrl, TooLarge

# Well under the service's limit, so that one caller's batch does not keep the others waiting.
URLS_PER_REQUEST = 10_000
ITEMS_PER_PAGE = 1000


class Rows:
    """A request's fields: `columns` have a value for each row, and `shared` ones hold for all rows."""

    __slots__ = ("columns", "count", "shared", "step")

    def __init__(
        self, columns: dict[str, list[Any]], shared: dict[str, Any] | None = None, step: str = ""
    ) -> None:
        """With a `step`, the fields are sent under that name, as `/exchange` takes them."""
        self.columns, self.shared, self.step = columns, shared or {}, step
        self.count, *others = set(map(len, columns.values()))
        if others:
            found = ", ".join(f"{len(column)} {name}" for name, column in columns.items())
            raise InvalidInput(f"These lists must be equally long: {found}.")

    def fields(self) -> dict[str, Any]:
        return self.shared | self.columns

    def body(self) -> bytes:
        return encode({self.step: self.fields()} if self.step else self.fields())

    def between(self, start: int, stop: int) -> "Rows":
        return Rows(
            {name: column[start:stop] for name, column in self.columns.items()}, self.shared, self.step
        )


class Answers(msgspec.Struct):
    seen: list[bool | None] = []
    forgotten: list[bool | None] = []
    keys: list[str | None] = []
    queued: list[QueuedUrl | None] = []
    blocked: list[bool | None] = []
    errors: list[ItemError] = []

    @property
    def flags(self) -> list[bool | None]:
        return self.seen or self.forgotten


class _Part(NamedTuple):
    rows: Rows
    body: bytes
    # Names it in its idempotency key. A repeated call arrives at the same names, whatever the size limit.
    name: str


def as_list(name: str, values: Iterable[T]) -> list[T]:
    if type(values) is list:
        return values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidInput(f"{name} must be a list, not one {type(values).__name__}.")
    return list(values)


def as_texts(name: str, values: Iterable[Any]) -> list[Any]:
    """Replace what is no string by one that is refused too, so that it fails alone."""
    values = as_list(name, values)
    try:
        "".join(values)
    except TypeError:
        return [value if isinstance(value, str) else "" for value in values]
    return values


def post_rows(
    service: Service, path: str, rows: Rows, most: int, answer: type[T], key: Key | None = None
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
        own_key = key and Key(f"{key.text}.{part.name}", key.is_fresh)
        try:
            answers.append((yield from service.call(Route("POST", path), answer, part.body, key=own_key)))
        except BodyTooLarge:
            if part.rows.count == 1:
                raise
            parts.append(part)
    return answers


def ask_many(service: Service, path: str, rows: Rows, idempotency_key: str | None = None) -> Plan[Answers]:
    """Put any number of URLs or keys to `/seen`, `/check` or `/forget`."""
    key = Key(idempotency_key) if idempotency_key else Key.fresh() if path == "/seen" else None
    return joined((yield from post_rows(service, path, rows, URLS_PER_REQUEST, Answers, key)))


def joined(parts: list[Answers]) -> Answers:
    if len(parts) == 1 and not parts[0].keys:
        return parts[0]
    whole = Answers()
    for part in parts:
        for invalid in part.errors:
            invalid.index += len(whole.flags)
        whole.errors += part.errors
        whole.seen += part.seen
        whole.forgotten += part.forgotten
        whole.keys += part.keys
        whole.queued += part.queued or [None] * len(part.keys)
        whole.blocked += part.blocked or [None if key is None else False for key in part.keys]
    return whole


def read_pages(
    service: Service, path: str, kind: type[Any], field: str, limit: int | None, **query: object
) -> Plan[list[Any]]:
    """Return the items in `field` of a listing's pages: all of them, or the first `limit`."""
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise InvalidInput(f"A limit is a count, or None for all, and not {limit!r:.40}.")
    found: list[Any] = []
    while limit is None or len(found) < limit:
        size = ITEMS_PER_PAGE if limit is None else min(limit - len(found), ITEMS_PER_PAGE)
        page = yield from service.call(Route("GET", path, query=query | {"limit": size}), kind)
        found += getattr(page, field)
        if page.next is None:
            break
        query["after"] = page.next
    return found


def _parts(rows: Rows, name: str) -> Iterator[_Part]:
    try:
        body = rows.body()
    except InvalidInput:
        body = b""
    if not body or (rows.count == 1 and len(body) > MAX_URL_BYTES):
        texts = rows.columns.keys() & {"urls", "keys"}
        rows = Rows(
            rows.columns | {x: list(map(_sendable, rows.columns[x])) for x in texts}, rows.shared, rows.step
        )
        body = rows.body()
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
