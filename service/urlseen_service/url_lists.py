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
# Only a column's usual names: any other first line may be a mistyped URL, which must be reported.
_HEADER = re.compile(r'\A(\s*)"?(?:\w+[ _])?(?:url|uri|link|href|loc|address)(?:e?s)?"?[ \t]*$', re.I | re.M)


def parse(raw: bytes) -> list[str]:
    """Return the lines of a whole list that are neither blank nor its header."""
    return list(filter(str.strip, _without_header(_decoder().decode(raw, final=True)).split("\n")))


def read_urls(path: str) -> Iterator[str]:
    """Yield the lines of a file that are neither blank nor its header."""
    return (line for lines in read_batches(path) for line in lines if line.strip())


def read_batches(path: str) -> Iterator[list[str]]:
    """Yield the lines of a file, a gzip file or standard input, as soon as they arrive; blank ones too."""
    name = "standard input" if path == STDIN else path
    with contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
        stream = cast(io.BufferedReader, file)
        if stream.peek(2)[:2] == _GZIP_MAGIC:
            stream = io.BufferedReader(gzip.GzipFile(fileobj=stream), _READ_BYTES)
        decoder, rest, has_begun = _decoder(), "", False
        try:
            while piece := stream.read1(_READ_BYTES):
                if not has_begun and b"\0" in piece[:4]:
                    raise InvalidInput(f"{name} is not UTF-8 text (it may be UTF-16); save it as UTF-8")
                whole, newline, rest = (rest + decoder.decode(piece)).rpartition("\n")
                if newline:
                    yield (whole if has_begun else _without_header(whole)).split("\n")
                    has_begun = has_begun or bool(whole.strip())
                if len(rest) > limits.MAX_BODY_BYTES:
                    raise TooLarge(
                        f"{name} has a line of over {limits.MAX_BODY_BYTES:,} bytes; give a URL a line"
                    )
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidInput(f"{name} is a damaged gzip file: {error}") from None
        yield (rest + decoder.decode(b"", final=True)).split("\n")


def _decoder() -> io.IncrementalNewlineDecoder:
    # Bytes that are not UTF-8 become lone surrogates, which make only their own line invalid.
    return io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder("utf-8-sig")("surrogateescape"), translate=True
    )


def _without_header(text: str) -> str:
    return _HEADER.sub(r"\1", text, count=1)
