"""The header of a `.bloom` file, as docs/formats/filter.md draws it."""

import mmap
import os
import struct
import zlib
from pathlib import Path

import msgspec

from urlseen_bloom.errors import DataLost, FilterFull
from urlseen_bloom.local import COUNT_SLOTS
from urlseen_bloom.manifest import Manifest

MAGIC = b"urlseen bloom\n\0\0"
FORMAT_VERSION = 1
PAGE = 4096
SIZE = 3 * PAGE

# Indexes of the first page's 64-bit words, which change too often to carry a checksum.
CHANGES, QUEUE_SERIAL, SYNCED_AT_MS, LAST_RECEIPT_MS, FIRST_COUNT = 3, 4, 5, 6, 8

_START = struct.Struct("<16sQ")
_FRAME = struct.Struct("<II")
# Written in this order, against the order in which a copy reads them, so that a copy finds one of them whole.
_COPIES = (2 * PAGE, PAGE)


class Contents(msgspec.Struct, frozen=True):
    manifest: Manifest
    offsets: list[int]
    """Where each layer starts in the file."""


class Header:
    def __init__(self, descriptor: int, path: Path) -> None:
        self._path = path
        start = os.pread(descriptor, SIZE, 0)
        if not start or not MAGIC.startswith(start[: len(MAGIC)]):
            raise DataLost(f"{path} is not a urlseen filter file; move it away, or choose another store")
        if len(start) < SIZE:
            raise DataLost(f"{path} is truncated inside its header; restore it from a snapshot or a copy")
        _, version = _START.unpack_from(start)
        if version != FORMAT_VERSION:
            raise DataLost.newer(str(path), version, FORMAT_VERSION)
        self._map = mmap.mmap(descriptor, SIZE)
        self.words = memoryview(self._map)[:PAGE].cast("Q")
        self.counts = self.words[FIRST_COUNT : FIRST_COUNT + COUNT_SLOTS]

    @classmethod
    def create(cls, descriptor: int, path: Path) -> "Header":
        with open(descriptor, "wb", closefd=False) as file:
            file.write(_START.pack(MAGIC, FORMAT_VERSION).ljust(SIZE, b"\0"))
        return cls(descriptor, path)

    def read(self) -> Contents:
        copies = [self._read_copy(start) for start in _COPIES]
        whole = [copy for copy in copies if copy]
        if not whole:
            raise DataLost(f"the header of {self._path} fails its checksum; restore a snapshot or a copy")
        return max(whole, key=lambda copy: copy.manifest.version)

    def write(self, contents: Contents) -> None:
        body = msgspec.msgpack.encode(contents)
        frame = _FRAME.pack(len(body), zlib.crc32(body)) + body
        if len(frame) > PAGE:
            raise FilterFull(f"the header of {self._path} has no room for another layer")
        # First, so that other processes read the header again even if this one dies halfway.
        self.words[CHANGES] += 1
        # If an earlier writer died halfway, the copy that it tore is the one to write first.
        for start in sorted(_COPIES, key=lambda start: self._read_copy(start) is not None):
            self._map[start : start + len(frame)] = frame

    def _read_copy(self, start: int) -> Contents | None:
        length, checksum = _FRAME.unpack_from(self._map, start)
        body = self._map[start + _FRAME.size : start + min(_FRAME.size + length, PAGE)]
        if not body or zlib.crc32(body) != checksum:
            return None
        return msgspec.msgpack.decode(body, type=Contents)
