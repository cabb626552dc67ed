"""WARC, and WET, whose `conversion` records hold the text of each page."""

import contextlib
import io
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import IO, Any

from warcio.archiveiterator import WARCIterator
from warcio.exceptions import ArchiveLoadFailed
from warcio.statusandheaders import StatusAndHeadersParser

from urlseen.corpus.formats.base import (
    COPY_BYTES,
    Damaged,
    Document,
    FileShard,
    Kept,
    Links,
    Record,
    damage,
)
from urlseen.corpus.formats.bodies import unwrap
from urlseen.files.compression import deflating, inflated
from urlseen.pages.documents import MAX_PAGE_BYTES, Fields, decode_page
from urlseen.stores.index.base import bucket_key

_PAGE_KINDS = ("response", "conversion")
_ATTENDANT_KINDS = ("request", "metadata")
_MAX_HTTP_HEAD_BYTES = 1024 * 1024
_HTTP = StatusAndHeadersParser([], verify=False)


class Warc(FileShard):
    KIND = "WARC"
    ENDINGS = (".warc", ".wet")

    def records(self, fields: Fields) -> Iterator[Record]:
        for number, (headers, block, _) in enumerate(self._scan(_PAGE_KINDS), 1):
            where = f"{self.label}: record {number}"
            yield Record(partial(_open, where, headers, block), partial(_links, headers))

    @classmethod
    def copy(cls, shards: Iterable[Kept], output: IO[bytes], compression: str) -> None:
        for shard, dropped in shards:
            assert isinstance(shard, Warc)
            # A second reader follows the first, so that a record of any size is copied in pieces.
            with shard.place.open() as file, contextlib.suppress(Damaged):
                follower, position = inflated(file), 0
                for index, (_, _, (offset, length)) in enumerate(shard._scan(())):
                    if index in dropped:
                        continue
                    for start in range(position, offset, COPY_BYTES):
                        follower.read(min(COPY_BYTES, offset - start))
                    position = offset + length
                    # Readers of WARC seek to a record, and so need each in a member of its own.
                    with deflating(output, compression) as member:
                        for start in range(0, length, COPY_BYTES):
                            member.write(follower.read(min(COPY_BYTES, length - start)))
                        member.write(b"\r\n\r\n")

    def _scan(self, kinds_to_read: Sequence[str]) -> Iterator[tuple[Any, bytes, tuple[int, int]]]:
        """Yield each record's headers, its block if it is of these kinds, and its offset and length."""
        with self.place.open() as file, damage(ArchiveLoadFailed):
            stream = inflated(file)
            # A full `read` of a truncated compressed stream would throw away the last good records.
            read = stream.read if stream is file else stream.read1
            records = WARCIterator(SimpleNamespace(read=read, tell=stream.tell), no_record_parse=True)
            for number, record in enumerate(records, 1):
                if record.length is None:
                    raise Damaged(f"record {number} has no Content-Length")
                is_wanted = _kind(record.rec_headers) in kinds_to_read
                block = record.raw_stream.read(MAX_PAGE_BYTES + _MAX_HTTP_HEAD_BYTES) if is_wanted else b""
                span = records.get_record_offset(), records.get_record_length()
                if record.raw_stream.limit:
                    raise Damaged(f"record {number} is cut short")
                if records.err_count:
                    raise Damaged(f"record {number} has the wrong Content-Length")
                self.note_position(file, number)
                yield record.rec_headers, block, span
            # warcio takes a truncated stream for the end. Reading on raises that error again.
            stream.read(1)


def _kind(headers: Any) -> str:
    return str(headers.get_header("WARC-Type", "")).lower()


def _open(where: str, headers: Any, block: bytes) -> Document:
    kind = _kind(headers)
    if kind not in _PAGE_KINDS:
        return Document(where, other="WARC records that hold no page")
    if headers.get_header("WARC-Truncated") or headers.get_header("WARC-Segment-Number"):
        return Document(where, other="truncated or segmented records")
    content_type, encodings = headers.get_header("Content-Type", "text/plain"), None
    if kind == "response":
        if not block.startswith(b"HTTP/"):
            return Document(where, other="WARC records that hold no page")
        stream = io.BytesIO(block[:_MAX_HTTP_HEAD_BYTES])
        http = _HTTP.parse(stream)
        if http.get_statuscode() not in ("200", "203"):
            return Document(where, other="redirects, errors and partial responses")
        content_type = http.get_header("Content-Type") or headers.get_header("WARC-Identified-Payload-Type")
        encodings = " ".join(value for name, value in http.headers if name.lower().endswith("-encoding"))
        block = block[stream.tell() :]
    if not (content_type or "").lower().startswith(("text/", "application/xhtml")):
        return Document(where, other="responses that are not text")
    id = headers.get_header("WARC-Target-URI") or where
    return Document(
        where,
        id,
        lambda: decode_page(
            id, block if encodings is None else unwrap(block, encodings.lower()), content_type
        ),
    )


def _links(headers: Any) -> Links:
    def values(name: str) -> list[str]:
        return [value.strip("<> ") for key, value in headers.headers if key.lower() == f"warc-{name}"]

    def value(name: str) -> str:
        return next(iter(values(name)), "")

    kind, uri, digest = _kind(headers), value("target-uri"), value("payload-digest")
    companions, needs, names = values("concurrent-to"), values("refers-to"), []
    if kind in _ATTENDANT_KINDS:
        companions, needs = companions + needs, []
    elif kind == "response":
        names = [f"{uri} {value('date')}", f"{uri} {digest}", f" {digest}", f"{uri} "]
    elif kind == "revisit":
        # Replay finds the original by its URL and date, or by its digest, even where its id is given.
        original, date = value("refers-to-target-uri") or uri, value("refers-to-date")
        if date:
            needs.append(f"{original} {date}")
        if not needs:
            needs = [f"{original} {digest}", *([f" {digest}"] if digest else [])]
    id = bucket_key(value("record-id")) if value("record-id") else 0
    companion_keys, name_keys, need_keys = ([*map(bucket_key, some)] for some in (companions, names, needs))
    return Links(id, kind in _ATTENDANT_KINDS, companion_keys, name_keys, need_keys)
