"""Reading and decoding a request's body, within limits of size, time and memory."""

import asyncio
import functools
import gzip
import io
import json
import zlib
from typing import Any, TypeVar

import msgspec
from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from urlseen import InvalidInput, TooLarge
from urlseen.api import limits
from urlseen.api.messages import ToCheck, ToExchange, ToRecord, Urls
from urlseen.urls.texts import decode_lazily
from urlseen_service.http.failures import Refusal
from urlseen_service.http.room import FREE_BYTES, ROOM

STALL_SECONDS = 5
BODY_SECONDS = 120
_JOINED_WITHOUT_GIL = 1024 * 1024
_COUNTED_AT_ONCE = 256 * 1024
_WORTH_READING_LAZILY = 1024

Body = TypeVar("Body")


async def read(request: web.Request) -> bytes:
    content = request.content
    # Most bodies are whole by the time their handler starts, and need no timer.
    raw = content.read_nowait() if content.is_eof() and not content.exception() else await _stream(request)
    encoding = request.headers.get(hdrs.CONTENT_ENCODING)
    if encoding is None and len(raw) <= FREE_BYTES:
        return raw
    room, encoding = request.app[ROOM], (encoding or "identity").lower()
    if encoding == "gzip":
        async with room.inflating:
            raw = await asyncio.to_thread(_inflate, raw)
    elif encoding != "identity":
        raise Refusal(415, "unsupported_encoding", "a body is plain, or has Content-Encoding: gzip")
    room.receive(request, len(raw))
    await room.admit(request)
    return raw


def decode(raw: bytes, kind: type[Body]) -> Body:
    if len(raw) < _WORTH_READING_LAZILY or kind not in (ToRecord, ToExchange, ToCheck, Urls):
        return _decode(kind, raw)
    return decode_lazily(raw, functools.partial(_decode, kind), _holder_of_urls)


def _holder_of_urls(body: object) -> object:
    return body.enqueue if isinstance(body, ToExchange) else body


def _decode(kind: type[Body], raw: bytes) -> Body:
    if len(raw) > limits.MAX_BODY_VALUES and _has_too_many_values(raw):
        raise TooLarge(
            f"a body may hold {limits.MAX_BODY_VALUES:,} JSON values, those in payloads included; "
            "send smaller batches",
            "too_many_values",
        )
    try:
        try:
            body: Body = msgspec.json.decode(raw or b"{}", type=kind)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            # The slower parser takes a lone surrogate, which must fail only its own URL.
            body = msgspec.convert(_with_raw_payloads(json.loads(raw, parse_constant=_refuse_constant)), kind)
    except msgspec.ValidationError as error:
        problem = TooLarge if "of length <=" in str(error) else InvalidInput
        raise problem(f"the body does not fit this route: {str(error)[:300]}") from None
    except RecursionError:
        raise InvalidInput("the JSON is nested too deeply", code="invalid_json") from None
    except ValueError as error:
        hint = "for a URL a line, send Content-Type: text/plain"
        raise InvalidInput(f"the body is not JSON in UTF-8 ({error}); {hint}", code="invalid_json") from None
    return body


def _with_raw_payloads(body: Any) -> Any:
    """Turn payloads back into the text that the faster parser leaves them as."""
    steps = [body, *map(body.get, ("enqueue", "done", "release"))] if isinstance(body, dict) else []
    for step in (step for step in steps if isinstance(step, dict)):
        if "payload" in step:
            step["payload"] = msgspec.Raw(json.dumps(step["payload"]))
        if isinstance(step.get("payloads"), list):
            step["payloads"] = [msgspec.Raw(json.dumps(payload)) for payload in step["payloads"]]
    return body


def _has_too_many_values(raw: bytes) -> bool:
    """Count without decoding: outside strings, a comma or an opening bracket comes before each value."""
    if _marks(raw) <= limits.MAX_BODY_VALUES:
        return False
    if not json.detect_encoding(raw).startswith("utf-8"):
        return True  # In UTF-16 the byte of a quote may be half of another character.
    raw = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = quotes = 0
    for start in range(0, len(raw), _COUNTED_AT_ONCE):
        parts = raw[start : start + _COUNTED_AT_ONCE].split(b'"')
        marks += _marks(b"".join(parts[quotes % 2 :: 2]))
        quotes += len(parts) - 1
        # A value has at most four quotes, with its name.
        if max(marks, quotes // 4) > limits.MAX_BODY_VALUES:
            return True
    return False


def _marks(text: bytes) -> int:
    return sum(map(text.count, b",[{"))


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


async def _stream(request: web.Request) -> bytes:
    _require_small(request.content_length or 0)
    loop = asyncio.get_running_loop()
    pieces, size, deadline = [], 0, loop.time() + BODY_SECONDS
    try:
        async with asyncio.timeout(STALL_SECONDS) as timer:
            while piece := await request.content.readany():
                pieces.append(piece)
                _require_small(size := size + len(piece))
                request.app[ROOM].receive(request, size)
                if not request.content.is_eof():
                    timer.reschedule(min(loop.time() + STALL_SECONDS, deadline))
    except TimeoutError:
        limit = f"it may pause for {STALL_SECONDS} s and take {BODY_SECONDS} s"
        raise Refusal(408, "body_stalled", f"the body stalled after {size:,} bytes; {limit}") from None
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise InvalidInput("the body broke off before its end", code="body_incomplete") from None
    return await asyncio.to_thread(b"".join, pieces) if size > _JOINED_WITHOUT_GIL else b"".join(pieces)


def _inflate(raw: bytes) -> bytes:
    try:
        inflated = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(limits.MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"the body is not valid gzip: {error}", code="invalid_gzip") from None
    _require_small(len(inflated))
    return inflated


def _require_small(size: int) -> None:
    if size > limits.MAX_BODY_BYTES:
        raise TooLarge(
            f"a body may take {limits.MAX_BODY_BYTES:,} bytes, once inflated; send smaller batches"
        )
