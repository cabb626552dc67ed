"""The body of an archived HTTP response.

Crawlers store it as it came, or without its chunks, or decompressed too, and keep or drop the headers that
say so at will. So the bytes decide, and the headers are only a hint.
"""

import io
import re
import zlib
from typing import IO

import brotlicffi

from urlseen.files.compression import BROKEN, compression_of, inflated
from urlseen.pages.documents import MAX_PAGE_BYTES
from urlseen_bloom.errors import InvalidInput

_MAX_LAYERS = 4
_CHUNK_START = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,16})[ \t]*(?:;[^\r\n]*)?\r?\n")
_TRAILERS = re.compile(rb"(?:[\w-]+:[^\n]*\n)*\s*")


def unwrap(body: bytes, declared: str) -> bytes:
    """Undo the encodings of a body. `declared` is what its headers name, in lower case."""
    for _ in range(_MAX_LAYERS):
        if len(body) > MAX_PAGE_BYTES:
            break
        inner = _without_chunks(body, "chunked" in declared)
        if inner is None:
            inner = _decompressed(body, declared)
        if inner is None:
            break
        body = inner
    return body


def _without_chunks(body: bytes, is_declared: bool) -> bytes | None:
    chunks: list[bytes] = []
    at = 0
    while start := _CHUNK_START.match(body, at):
        size = int(start[1], 16)
        if not size:
            return b"".join(chunks) if _TRAILERS.fullmatch(body, start.end()) else None
        at = min(start.end() + size, len(body) + 1)
        chunks.append(body[start.end() : at])
    if is_declared and len(chunks) > 1 and at > len(body):
        raise InvalidInput("The response is cut short.")
    # Some crawlers stop before the empty chunk that ends a body.
    return b"".join(chunks) if chunks and is_declared and at <= len(body) and not body[at:].strip() else None


def _decompressed(body: bytes, declared: str) -> bytes | None:
    file: IO[bytes] = io.BufferedReader(io.BytesIO(body))
    if compression := compression_of(file):
        # zlib, unlike the gzip module, stops at the end of the stream, whatever a server sent after it.
        if (content := _inflate(body, 16 + zlib.MAX_WBITS) if compression == ".gz" else _read(file)) is None:
            raise InvalidInput("The compressed response is damaged or cut short.")
        return content
    # A zlib stream has a checksum. Bare deflate and Brotli have nothing to know them by.
    content = _inflate(body, zlib.MAX_WBITS)
    if not content and re.search("deflate|gzip|br", declared):
        content = _inflate(body, -zlib.MAX_WBITS) or _unbrotli(body)
    return content or None


def _read(file: IO[bytes]) -> bytes | None:
    try:
        return bytes(inflated(file).read(MAX_PAGE_BYTES + 1))
    except (*BROKEN, OSError):
        return None


def _inflate(body: bytes, window_bits: int) -> bytes | None:
    stream = zlib.decompressobj(window_bits)
    try:
        content = stream.decompress(body, MAX_PAGE_BYTES + 1)
    except zlib.error:
        return None
    # Text can happen to start with a short bare stream.
    is_whole = stream.eof and (window_bits > 0 or not stream.unused_data.strip())
    return content if is_whole or len(content) > MAX_PAGE_BYTES else None


def _unbrotli(body: bytes) -> bytes | None:
    stream = brotlicffi.Decompressor()
    try:
        content: bytes = stream.process(body, output_buffer_limit=MAX_PAGE_BYTES + 1)
    except brotlicffi.error:
        return None
    return content if stream.is_finished() or len(content) > MAX_PAGE_BYTES else None
