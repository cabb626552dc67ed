"""Reading and decoding a request's body, within limits of size and time."""

import asyncio
import gzip
import io
import json
import zlib
from typing import TypeVar

import msgspec
from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from urlseen import InvalidInput, TooLarge, limits
from urlseen_service.failures import Refusal

STALL_SECONDS = 5
BODY_SECONDS = 120
_JOINED_WITHOUT_GIL = 1024 * 1024

Body = TypeVar("Body")


async def read(request: web.Request) -> bytes:
    content = request.content
    # Most bodies are whole by the time their handler starts, and need no timer.
    raw = content.read_nowait() if content.is_eof() and not content.exception() else await _stream(request)
    encoding = request.headers.get(hdrs.CONTENT_ENCODING)
    if encoding is None or encoding.lower() == "identity":
        return raw
    if encoding.lower() != "gzip":
        raise Refusal(415, "unsupported_encoding", "a body is plain, or has Content-Encoding: gzip")
    return await asyncio.to_thread(_inflate, raw)


def decode(raw: bytes, kind: type[Body]) -> Body:
    try:
        try:
            body: Body = msgspec.json.decode(raw or b"{}", type=kind)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            # The slower parser takes a lone surrogate, which must fail only its own URL.
            body = msgspec.convert(json.loads(raw, parse_constant=_refuse_constant), kind)
    except msgspec.ValidationError as error:
        problem = TooLarge if "of length <=" in str(error) else InvalidInput
        raise problem(f"the body does not fit this route: {str(error)[:300]}") from None
    except RecursionError:
        raise InvalidInput("the JSON is nested too deeply", code="invalid_json") from None
    except ValueError as error:
        hint = "for a URL a line, send Content-Type: text/plain"
        raise InvalidInput(f"the body is not JSON in UTF-8 ({error}); {hint}", code="invalid_json") from None
    return body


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
