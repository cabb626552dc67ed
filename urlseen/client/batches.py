"""Splitting what is too large for one request, and joining single questions into one."""

import asyncio
import concurrent.futures
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from urlseen.client.protocol import Plan, Service, T, encode
from urlseen.limits import MAX_BODY_BYTES, MAX_URL_BYTES
from urlseen_bloom.errors import InvalidInput, TooLarge, Unavailable, UrlseenError

# Well under the service's limit, so that one caller's batch does not keep the others waiting.
URLS_PER_REQUEST = 10_000

Question = tuple[str, asyncio.Future[bool] | concurrent.futures.Future[bool]]


class _Invalid(msgspec.Struct):
    index: int
    code: str
    message: str


class Answers(msgspec.Struct):
    seen: list[bool | None] = []
    forgotten: list[bool | None] = []
    keys: list[str | None] = []
    errors: list[_Invalid] = []

    @property
    def flags(self) -> list[bool | None]:
        return self.seen or self.forgotten


def as_list(name: str, values: Iterable[T]) -> list[T]:
    if isinstance(values, str | bytes | Mapping):
        raise InvalidInput(f"{name} must be a list, not one {type(values).__name__}.")
    return values if isinstance(values, list) else list(values)


def split(columns: Mapping[str, list[Any]], shared: Mapping[str, Any], most: int) -> list[bytes]:
    """Return the bodies that carry `columns`: at most `most` rows each, and within the size limit.

    All are made before any is sent, so that input which cannot be sent records nothing.
    """
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        found = ", ".join(f"{len(column)} {name}" for name, column in columns.items())
        raise InvalidInput(f"These lists must be equally long: {found}.")
    (rows,) = lengths

    def bodies(start: int, stop: int) -> Iterator[bytes]:
        part = columns if stop - start == rows else {name: all_[start:stop] for name, all_ in columns.items()}
        body = encode({**shared, **part})
        if len(body) <= MAX_BODY_BYTES:
            yield body
        elif stop - start == 1:
            raise TooLarge(f"Item {start} takes {len(body):,} bytes; a request holds {MAX_BODY_BYTES:,}.")
        else:
            middle = (start + stop) // 2
            yield from bodies(start, middle)
            yield from bodies(middle, stop)

    return [body for start in range(0, rows, most) for body in bodies(start, min(start + most, rows))]


def post_split(
    service: Service,
    route: str,
    columns: Mapping[str, list[Any]],
    shared: Mapping[str, Any],
    most: int,
    answer: type[T],
) -> Plan[list[T]]:
    answers = []
    for body in split(columns, shared, most):
        answers.append((yield from service.call("POST", service.on_filter(route), answer, body)))
    return answers


def ask_many(
    service: Service,
    route: str,
    columns: Mapping[str, list[Any]],
    shared: Mapping[str, Any],
    idempotency_key: str | None = None,
) -> Plan[Answers]:
    """Put any number of URLs or keys to `/seen`, `/check` or `/forget`."""
    try:
        bodies = split(columns, shared, URLS_PER_REQUEST)
    except InvalidInput:
        texts = {name: list(map(_sendable, columns[name])) for name in columns.keys() & {"urls", "keys"}}
        bodies = split({**columns, **texts}, shared, URLS_PER_REQUEST)
    key = idempotency_key or os.urandom(16).hex()
    whole = Answers()
    for number, body in enumerate(bodies):
        part = yield from service.call(
            "POST",
            service.on_filter(route),
            Answers,
            body,
            idempotency_key=f"{key}.{number}" if route == "/seen" else None,
        )
        for invalid in part.errors:
            invalid.index += len(whole.flags)
        whole.errors += part.errors
        whole.seen += part.seen
        whole.forgotten += part.forgotten
        whole.keys += part.keys
    return whole


def _sendable(text: object) -> object:
    """Swap a URL that no request can carry for one that the service refuses too, so that it fails alone."""
    if not isinstance(text, str):
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return ""
    return text[: MAX_URL_BYTES + 1]


def answer_together(service: Service, route: str, questions: list[Question]) -> Plan[None]:
    """Ask single questions in one batch, and give each its own answer or error."""
    for url, future in questions:
        if not isinstance(url, str):
            _settle(future, InvalidInput(f"A URL must be a str, not {type(url).__name__}."))
    questions = [question for question in questions if not question[1].done()]
    outcomes: list[bool | UrlseenError]
    outcomes = [Unavailable("The call that carried this URL was interrupted.")] * len(questions)
    try:
        answers = yield from ask_many(service, route, {"urls": [url for url, _ in questions]}, {})
        outcomes = [bool(flag) for flag in answers.flags]
        for invalid in answers.errors:
            kind = TooLarge if invalid.code == TooLarge.code else InvalidInput
            outcomes[invalid.index] = kind(invalid.message, invalid.code)
    except UrlseenError as error:
        outcomes = [error] * len(questions)
    finally:
        for (_, future), outcome in zip(questions, outcomes, strict=True):
            _settle(future, outcome)


def _settle(
    future: asyncio.Future[bool] | concurrent.futures.Future[bool], outcome: bool | Exception
) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
