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
_NAME = r'"?(?:\w{1,40}[ _])?(?:url|uri|link|href|loc|address)(?:e?s)?"?'
_HEADER = re.compile(rf"(\s*+){_NAME}[ \t]*$", re.I | re.M)
_TABLE_HEADER = re.compile(rf"\s*+(?=[^/\n]{{1,2000}}$)(?:.*[,;\t] ?)?{_NAME}(?:[,;\t]|$)", re.I | re.M)
_QUOTED_CELL = re.compile(r'^"(.*)"$', re.M)


def parse(raw: bytes) -> list[str]:
    """Return the lines of a whole list that are neither blank nor its header."""
    return list(filter(str.strip, _Column("the body").lines(_decoder().decode(raw, final=True))))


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
        decoder, rest, column = _decoder(), "", _Column(name)
        try:
            while piece := stream.read1(_READ_BYTES):
                if not column.has_begun and b"\0" in piece[:4]:
                    raise InvalidInput(f"{name} is not UTF-8 text (it may be UTF-16); save it as UTF-8")
                whole, newline, rest = (rest + decoder.decode(piece)).rpartition("\n")
                if newline:
                    yield column.lines(whole)
                if len(rest) > limits.MAX_BODY_BYTES:
                    raise TooLarge(
                        f"{name} has a line of over {limits.MAX_BODY_BYTES:,} bytes; give a URL a line"
                    )
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidInput(f"{name} is a damaged gzip file: {error}") from None
        yield column.lines(rest + decoder.decode(b"", final=True))


def _decoder() -> io.IncrementalNewlineDecoder:
    # Bytes that are not UTF-8 become lone surrogates, which make only their own line invalid.
    return io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder("utf-8-sig")("surrogateescape"), translate=True
    )


class _Column:
    """Under a header, a list is a CSV file of one column, whose cells may be in quotes."""

    def __init__(self, name: str) -> None:
        self._name, self._has_header, self.has_begun = name, False, False

    def lines(self, text: str) -> list[str]:
        if not self.has_begun:
            self.has_begun = bool(text.strip())
            if header := _HEADER.match(text):
                self._has_header, text = True, header[1] + text[header.end() :]
            elif _TABLE_HEADER.match(text):
                raise InvalidInput(
                    f"{self._name} is a table of several columns; give its column of URLs alone"
                )
        if self._has_header and '"' in text:
            text = _QUOTED_CELL.sub(lambda cell: cell[1].replace('""', '"'), text)
        return text.split("\n")
