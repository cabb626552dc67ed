"""Lists of URLs as people save them: one a line, or in a column of a table."""

import codecs
import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from typing import cast

from urlseen import InvalidInput, TooLarge
from urlseen.api import limits
from urlseen.urls.texts import split_lines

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
    text = _with_line_feeds(raw.removeprefix(codecs.BOM_UTF8))
    if len(text) > limits.MAX_BODY_VALUES and text.count(b"\n") > limits.MAX_BODY_VALUES:
        raise TooLarge(
            f"a body may have {limits.MAX_BODY_VALUES:,} lines, and {limits.MAX_BATCH:,} URLs; split it"
        )
    return list(filter(str.strip, _Column("the body").lines(text)))


def read_urls(*paths: str, column: str | None = None) -> Iterator[str]:
    """Yield the URLs in these files, or else in standard input, unchecked: their lines, or one column."""
    for path in paths or [STDIN]:
        for lines in read_batches(path, column):
            yield from filter(str.strip, lines)


def read_batches(path: str, column: str | None = None) -> Iterator[Sequence[str]]:
    """Yield the URLs of one file as soon as they arrive. A line that has none comes as a blank."""
    name = "standard input" if path == STDIN else path
    if column is None:
        return map(_Column(name, "name its column of URLs with --column").lines, _read_runs(path, name))
    from urlseen_service.cli import url_columns  # on use, so that a plain list starts no slower

    if url_columns.must_be_read_whole(path):
        return url_columns.from_whole_table(path, column)
    return url_columns.from_text(map(_decoded, _read_runs(path, name)), name, column)


def _read_runs(path: str, name: str) -> Iterator[bytes]:
    """Yield runs of whole lines from a file, a gzip file or standard input, without the last line end."""
    with contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
        stream = cast(io.BufferedReader, file)
        if stream.peek(2)[:2] == _GZIP_MAGIC:
            stream = io.BufferedReader(gzip.GzipFile(fileobj=stream), _READ_BYTES)
        rest, is_first, has_begun, after_return = b"", True, False, False
        try:
            while piece := stream.read1(_READ_BYTES):
                if not has_begun and b"\0" in piece[:4]:
                    raise InvalidInput(f"{name} is not UTF-8 text (it may be UTF-16); save it as UTF-8")
                # A CRLF may lie across two pieces.
                text = _with_line_feeds(piece.removeprefix(b"\n") if after_return else piece)
                after_return = piece.endswith(b"\r")
                whole, newline, rest = (rest + text).rpartition(b"\n")
                if newline:
                    whole, is_first = whole.removeprefix(codecs.BOM_UTF8) if is_first else whole, False
                    has_begun = has_begun or bool(whole.strip())
                    yield whole
                if len(rest) > limits.MAX_BODY_BYTES:
                    raise TooLarge(
                        f"{name} has a line of over {limits.MAX_BODY_BYTES:,} bytes; give a URL a line"
                    )
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidInput(f"{name} is a damaged gzip file: {error}") from None
        yield rest.removeprefix(codecs.BOM_UTF8) if is_first else rest


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _decoded(text: bytes) -> str:
    # Bytes that are not UTF-8 become lone surrogates, which make only their own line invalid.
    return text.decode(errors="surrogateescape")


class _Column:
    """Under a header, a list is a CSV file of one column, whose cells may be in quotes."""

    def __init__(self, name: str, advice: str = "give its column of URLs alone") -> None:
        self._name, self._advice, self._has_header, self._has_begun = name, advice, False, False

    def lines(self, run: bytes) -> Sequence[str]:
        if self._has_begun and not (self._has_header and b'"' in run):
            return split_lines(run)
        text = _decoded(run)
        if not self._has_begun:
            self._has_begun = bool(text.strip())
            if header := _HEADER.match(text):
                self._has_header, text = True, header[1] + text[header.end() :]
            elif _TABLE_HEADER.match(text):
                raise InvalidInput(f"{self._name} is a table of several columns; {self._advice}")
        if self._has_header and '"' in text:
            text = _QUOTED_CELL.sub(lambda cell: cell[1].replace('""', '"'), text)
        return text.split("\n")
