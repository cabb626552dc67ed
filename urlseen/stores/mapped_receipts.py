"""Receipts in mapped files beside the bits. They survive `kill -9` as the bits do, and cost microseconds.

A power cut can keep bits and lose their receipts. So a file is marked as in use, and synced, before it is
written. If it is found so marked after a restart of the machine, no receipt is trusted, and for as long as a
retry may come, every request that could be one hears "new". docs/formats/receipts.md draws the file.
"""

import contextlib
import functools
import mmap
import os
import struct
import time
import zlib
from collections.abc import Sequence
from pathlib import Path

from urlseen.api import limits
from urlseen.api.messages import DataLost, FilterFull
from urlseen.stores.receipts import HASH_BYTES, Receipts
from urlseen_bloom.files import atomic_file, sync_file
from urlseen_bloom.flags import either
from urlseen_bloom.local import LocalBits

FORMAT_VERSION = 1
# The 64-bit words of a file's header. Times are in milliseconds.
_VERSION, _END, _LAST_WRITE, _IN_USE_BY, _IS_SEALED, _DOUBT_UNTIL = range(6)
_HEADER_BYTES = 64
_RECORD = struct.Struct("<16sIQ")
# The index has a 4-byte slot for each 16 bytes of the file, and so stays under a third full.
_BYTES_A_SLOT = 16
_SMALLEST_BYTES, _LARGEST_BYTES = 256 * 1024, 64 * 1024 * 1024
_IDLE_MS = 5000


class _Segment:
    """A header, an index by open addressing, and records that are only ever appended."""

    def __init__(self, path: Path | None, size: int) -> None:
        self.path, self.size, self.identity = path, size, 1
        if path:
            with path.open("r+b") as file:
                self.identity = zlib.crc32(b"%b %d" % (_boot_id(), os.fstat(file.fileno()).st_ino)) + 1
                self._map = mmap.mmap(file.fileno(), size)
        else:
            self._map = mmap.mmap(-1, size)
        self.words = memoryview(self._map)[:_HEADER_BYTES].cast("Q")
        self._first = _HEADER_BYTES + size // _BYTES_A_SLOT * 4
        self._slots = memoryview(self._map)[_HEADER_BYTES : self._first].cast("I")

    def find(self, id: bytes) -> bytes | None:
        if not (offset := self._slots[self._slot_of(id)]):
            return None
        start, (_, size, written) = offset + _RECORD.size, _RECORD.unpack_from(self._map, offset)
        return self._map[start : start + size] if _now() - written < _kept_ms() else None

    def has_room(self, size: int) -> bool:
        return (self.words[_END] or self._first) + size <= self.size

    def append(self, id: bytes, answer: bytes) -> None:
        # In this order, a process may die between any two lines.
        offset = self.words[_END] or self._first
        record = _RECORD.pack(id, len(answer), _now()) + answer
        self._map[offset : offset + len(record)] = record
        self.words[_END] = offset + len(record)
        self._slots[self._slot_of(id)] = offset

    def sync(self) -> None:
        if self.path:
            with contextlib.suppress(FileNotFoundError), self.path.open("r+b") as file:
                sync_file(file.fileno())

    def _slot_of(self, id: bytes) -> int:
        slot = int.from_bytes(id[:4], "little") % len(self._slots)
        while (offset := self._slots[slot]) and self._map[offset : offset + len(id)] != id:
            slot = (slot + 1) % len(self._slots)
        return slot


class MappedReceipts(Receipts):
    """Hold the lock of the bits around every call."""

    def __init__(self, stem: Path | None, bits: LocalBits) -> None:
        self._stem, self._bits = stem, bits
        self._segments: dict[int, _Segment] = {}  # by their numbers, the oldest first
        self._newest: _Segment | None = None

    def is_ready(self, size: int) -> bool:
        """Say whether receipts of this many bytes can be kept without waiting for the disk."""
        newest = self._newest
        return bool(
            newest and newest.words[_IN_USE_BY] and not newest.words[_IS_SEALED] and newest.has_room(size)
        )

    def is_in_doubt(self) -> bool:
        newest = self._current()
        return newest is not None and newest.words[_DOUBT_UNTIL] > _now()

    def forget_expired(self) -> bool:
        """Also sync, and give up the mark of files that nobody has written lately."""
        self._current()
        for number, segment in list(self._segments.items()):
            idle_ms = _now() - segment.words[_LAST_WRITE]
            if idle_ms > _kept_ms() and segment.words[_DOUBT_UNTIL] < _now():
                self._delete(number)
            elif idle_ms > _IDLE_MS:
                self._set_free(segment)
        return False

    def close(self) -> None:
        for segment in self._segments.values():
            self._set_free(segment)
        self._segments, self._newest = {}, None

    def _merge(self, packed: Sequence[tuple[bytes, bytes]]) -> list[bytes | None]:
        self._current()
        earlier: list[bytes | None] = []
        for id, answer in packed:
            stored = None
            for segment in reversed(self._segments.values()):
                if stored := segment.find(id):
                    break
            earlier.append(stored)
            if stored:
                size = max(len(stored), len(answer))
                merged = either(stored.ljust(size, b"\0"), answer.ljust(size, b"\0"))
                if merged != stored and stored.startswith(answer[:HASH_BYTES]):
                    self._append(id, merged)
            elif answer.count(0, HASH_BYTES) < len(answer) - HASH_BYTES:
                self._append(id, answer)
        return earlier

    def _append(self, id: bytes, answer: bytes) -> None:
        segment = self._newest
        if not segment or not segment.has_room(_RECORD.size + len(answer)):
            segment = self._begin(segment.words[_DOUBT_UNTIL] if segment else 0, len(answer))
        if not segment.words[_IN_USE_BY]:
            segment.words[_IN_USE_BY] = segment.identity
            segment.sync()
        segment.append(id, answer)
        self._bits.last_receipt_ms = segment.words[_LAST_WRITE] = _now()

    def _current(self) -> _Segment | None:
        """Return the newest segment, after a look for those that other processes have made or deleted."""
        if self._stem and (not self._newest or self._newest.words[_IS_SEALED]):
            self._read_folder(self._stem)
        return self._newest

    def _read_folder(self, stem: Path) -> None:
        paths = {int(x.suffixes[-2][1:]): x for x in stem.parent.glob(f"{stem.name}.[0-9]*.receipts")}
        self._segments, self._newest, is_lost = {}, None, False
        for number, path in sorted(paths.items()):
            if (size := path.stat().st_size) < _SMALLEST_BYTES or size & (size - 1):
                is_lost = True
                continue
            segment = self._newest = self._segments[number] = _Segment(path, size)
            if segment.words[_VERSION] > FORMAT_VERSION:
                raise DataLost.newer(str(path), segment.words[_VERSION], FORMAT_VERSION)
            is_lost |= segment.words[_IN_USE_BY] not in (0, segment.identity)
        # A copy of the bits alone has no receipts either.
        last_kept = max((segment.words[_LAST_WRITE] for segment in self._segments.values()), default=0)
        if is_lost or self._bits.last_receipt_ms > max(last_kept, _now() - _kept_ms()):
            self._segments = {}
            self._begin(_now() + _kept_ms(), 0, max(paths, default=0) + 1)
            for path in paths.values():
                path.unlink()
        elif self._newest and self._newest.words[_IS_SEALED]:  # Its writer died before it began the next.
            self._newest.words[_IS_SEALED] = 0

    def _begin(self, doubt_until: int, room_for: int, number: int = 0) -> _Segment:
        """Start a segment, larger than the last if that filled quickly."""
        number, size = number or max(self._segments, default=0) + 1, _SMALLEST_BYTES
        while size < _LARGEST_BYTES and size < max(
            sum(x.size for x in self._segments.values()), 4 * room_for
        ):
            size *= 2
        if self._newest:
            self._newest.words[_IS_SEALED] = 1
        path = self._stem and Path(f"{self._stem}.{number}.receipts")
        header = struct.pack("<6Q", FORMAT_VERSION, 0, _now(), 0, 0, doubt_until)
        if path:
            try:
                # Written in full, since a hole in a map kills the process once the disk is full.
                with atomic_file(path) as file:
                    file.write(header.ljust(size, b"\0"))
            except OSError as error:
                raise FilterFull(
                    f"cannot write {path}: {error.strerror}; free some space", "disk_full"
                ) from error
        segment = self._newest = self._segments[number] = _Segment(path, size)
        segment.words[_LAST_WRITE] = _now()
        return segment

    def _set_free(self, segment: _Segment) -> None:
        if segment.words[_IN_USE_BY]:
            segment.sync()
            segment.words[_IN_USE_BY] = 0
            segment.sync()

    def _delete(self, number: int) -> None:
        segment = self._segments.pop(number)
        segment.words[_IS_SEALED] = 1
        if segment is self._newest:
            self._newest = None
        if segment.path:
            segment.path.unlink(missing_ok=True)


def _kept_ms() -> int:
    return limits.RECEIPT_SECONDS * 1000


def _now() -> int:
    return int(time.time() * 1000)


@functools.cache
def _boot_id() -> bytes:
    """Return what changes when the machine starts. Without Linux's id, that is the minute when it did."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_bytes()
    except OSError:
        return b"%d" % ((time.time() - time.clock_gettime(time.CLOCK_MONOTONIC)) // 60)
