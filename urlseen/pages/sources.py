"""Crawls on disk, read in order: JSON Lines, WARC, and folders of pages."""

import codecs
import contextlib
import gzip
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from warcio.archiveiterator import WARCIterator
from warcio.bufferedreaders import BufferedReader
from warcio.exceptions import ArchiveLoadFailed

from urlseen.pages.documents import MAX_PAGE_BYTES, PAGE_SUFFIXES, read_file
from urlseen_bloom.errors import InvalidInput

JSON_LINE = "application/jsonl"
MAX_LINE_BYTES = 64 * 1024 * 1024
# What reading a truncated or corrupt file raises.
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, ArchiveLoadFailed)
_COPY_BYTES = 1024 * 1024


class Item(NamedTuple):
    where: str  # for messages
    id: str  # unless a line of JSON names its own
    body: bytes = b""
    content_type: str = ""  # empty for what is not a page, and is only to be kept
    span: tuple[int, int] = (0, 0)  # a WARC record's offset and length
    problem: str = ""


class Source(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.bytes_read = 0
        self.open_files = contextlib.ExitStack()

    @abstractmethod
    def items(self) -> Iterator[Item]: ...

    @abstractmethod
    def original(self, item: Item) -> Iterator[bytes]:
        """Yield an item's bytes as they are in the source. Items are asked for in order."""


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[BufferedIOBase, Callable[[], int]]]:
    """Give a file's content, inflated if need be, and a function that tells how much of the file is read."""
    with path.open("rb") as file:
        position = file.tell if file.seekable() else int
        if file.peek(2).startswith(b"\x1f\x8b"):
            yield gzip.GzipFile(fileobj=file), position
        else:
            yield file, position


class JsonLines(Source):
    def items(self) -> Iterator[Item]:
        with _opened(self.path) as (stream, position):
            for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), b""), 1):
                self.bytes_read = position()
                where = f"{self.path}:{number}"
                if number == 1:
                    self._check_start(line)
                if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
                    while (rest := stream.readline(_COPY_BYTES)) and not rest.endswith(b"\n"):
                        pass
                    problem = f"The line is past the limit of {MAX_LINE_BYTES:,} bytes."
                    yield Item(where, where, content_type=JSON_LINE, problem=problem)
                elif (line := line.removeprefix(codecs.BOM_UTF8)).strip():
                    yield Item(where, where, line if line.endswith(b"\n") else line + b"\n", JSON_LINE)

    def original(self, item: Item) -> Iterator[bytes]:
        yield item.body

    def _check_start(self, line: bytes) -> None:
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InvalidInput(f"{self.path} is in UTF-16: save it as UTF-8.")
        if re.match(rb"\[\s*(\{|$)", line.removeprefix(codecs.BOM_UTF8)):
            raise InvalidInput(f"{self.path} is a JSON array: `jq -c '.[]'` gives one object a line.")
        if re.search(rb"\}\r\{", line):
            raise InvalidInput(f"{self.path} ends its lines with CR alone: save it with LF or CRLF.")


class Warc(Source):
    _follower: BufferedIOBase | None = None

    def items(self) -> Iterator[Item]:
        with _opened(self.path) as (stream, position):
            # A full `read` of a truncated gzip stream would throw away the last good records.
            records = WARCIterator(SimpleNamespace(read=stream.read1, tell=stream.tell))
            for number, record in enumerate(records, 1):
                where = f"{self.path}: record {number}"
                id = record.rec_headers.get_header("WARC-Target-URI") or where
                content_type = _text_type(record)
                body = record.content_stream().read(MAX_PAGE_BYTES + 1) if content_type else b""
                span = records.get_record_offset(), records.get_record_length()
                if record.length is not None and record.raw_stream.limit:
                    raise EOFError(f"record {number} is cut short")
                self.bytes_read = position()
                yield Item(where, id, body, content_type, span, _unreadable(record) if content_type else "")
            # warcio takes a truncated gzip stream for the end. Reading on raises that error again.
            stream.read(1)

    def original(self, item: Item) -> Iterator[bytes]:
        # A second reader follows the first, so that a record of any size is copied in pieces.
        if self._follower is None:
            self._follower, _ = self.open_files.enter_context(_opened(self.path))
        offset, length = item.span
        self._follower.seek(offset)
        for start in range(0, length, _COPY_BYTES):
            yield self._follower.read(min(_COPY_BYTES, length - start))
        yield b"\r\n\r\n"


def _text_type(record: Any) -> str:
    """Return the content type of a whole, successful text response, or "" for any other record."""
    headers = record.http_headers
    if record.rec_type != "response" or not headers or headers.get_statuscode() not in ("200", "203"):
        return ""
    content_type: str = headers.get_header("Content-Type", "")
    is_text = content_type.lower().startswith(("text/", "application/xhtml"))
    return content_type if is_text and not record.rec_headers.get_header("WARC-Truncated") else ""


def _unreadable(record: Any) -> str:
    encoding = record.http_headers.get_header("Content-Encoding", "").lower().removeprefix("x-")
    if encoding in ("", "identity", *BufferedReader.get_supported_decompressors()):
        return ""
    return f"The Content-Encoding {encoding!r:.40} is not supported."


class Files(Source):
    """A folder, or one page. Ids are paths from `base`."""

    def __init__(self, path: Path, base: Path) -> None:
        super().__init__(path)
        self._base = base
        self._files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        self.size = sum(file.stat().st_size for file in self._files)

    def items(self) -> Iterator[Item]:
        for file in self._files:
            item = Item(str(file), os.path.relpath(file, self._base))
            self.bytes_read += file.stat().st_size
            if file.suffix.lower() in PAGE_SUFFIXES:
                body, content_type = read_file(file)
                item = item._replace(body=body, content_type=content_type)
            yield item

    def original(self, item: Item) -> Iterator[bytes]:
        with (self._base / item.id).open("rb") as file:
            yield from iter(lambda: file.read(_COPY_BYTES), b"")


def open_sources(paths: Sequence[Path]) -> list[Source]:
    base = Path(
        os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in paths])
    )
    return [_open_source(path, base) for path in paths]


def _open_source(path: Path, base: Path) -> Source:
    if path.is_dir() or path.suffix.lower() in PAGE_SUFFIXES:
        return Files(path, base)
    # Looking into a pipe would take its first bytes away.
    if path.is_file():
        with contextlib.suppress(*DAMAGE), _opened(path) as (stream, _):
            if stream.read(5) == b"WARC/":
                return Warc(path)
    return JsonLines(path)
