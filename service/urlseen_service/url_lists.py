"""Lists of URLs, one a line, as people save them."""

import codecs
import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from typing import cast

from urlseen import InvalidInput, TooLarge, limits

STDIN = "-"
_READ_BYTES = 256 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
# What no URL lacks: its scheme's colon, or at least a dot or a slash.
_HEADER = re.compile(r"[^:./]*")


def split(text: str) -> list[str]:
    """Return the lines of a text, blank ones too. Only \\n and \\r end a line: a URL may hold the others."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.split("\n")


def without_blanks(lines: list[str]) -> list[str]:
    return list(filter(str.strip, lines))


def is_header(line: str) -> bool:
    """Say whether a first line is a column's name, such as `url`, and not a mistyped URL."""
    return _HEADER.fullmatch(line) is not None


def decode(raw: bytes) -> str:
    # Bytes that are not UTF-8 become lone surrogates, which make only their own line invalid.
    return raw.decode("utf-8-sig", "surrogateescape")


def read_batches(path: str) -> Iterator[list[str]]:
    """Yield the lines of a file, a gzip file or standard input, as soon as they arrive; blank ones too."""
    name = "standard input" if path == STDIN else path
    with contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
        stream = cast(io.BufferedReader, file)
        if stream.peek(2)[:2] == _GZIP_MAGIC:
            stream = io.BufferedReader(gzip.GzipFile(fileobj=stream), _READ_BYTES)  # type: ignore[type-var]
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder("utf-8-sig")("surrogateescape"), translate=True
        )
        rest = ""
        try:
            while piece := stream.read1(_READ_BYTES):
                if b"\0" in piece[:4] and not rest:
                    raise InvalidInput(f"{name} is not UTF-8 text (it may be UTF-16); save it as UTF-8")
                lines = (rest + decoder.decode(piece)).split("\n")
                rest = lines.pop()
                yield lines
                if len(rest) > limits.MAX_BODY_BYTES:
                    raise TooLarge(
                        f"{name} has a line of over {limits.MAX_BODY_BYTES:,} bytes; give a URL a line"
                    )
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidInput(f"{name} is a damaged gzip file: {error}") from None
        yield (rest + decoder.decode(b"", final=True)).split("\n")


def read_urls(path: str) -> Iterator[str]:
    """Yield the lines of a list that are neither blank nor its header."""
    lines = (line for batch in read_batches(path) for line in without_blanks(batch))
    if (first := next(lines, None)) is not None and not is_header(first):
        yield first
    yield from lines
