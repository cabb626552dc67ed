"""Snapshot files: a filter's frames, each followed by a checksum of the file so far."""

import contextlib
import os
import re
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from urlseen.core.transfer import frames, queue_frames
from urlseen.core.transfer.frames import Frame, Progress
from urlseen.stores.base import FilterData
from urlseen_bloom.errors import DataLost, FilterFull, UrlseenError
from urlseen_bloom.files import atomic_file, remove_abandoned

MAGIC = b"urlseen snapshot"
FORMAT_VERSION = 3
SUFFIX = ".snapshot"

_START = struct.Struct("<16sI")
_HEAD = struct.Struct("<cI")
_CHECKSUM = struct.Struct("<I")
_END = b"E"
# One huge sync at the end would hold up the file system's journal, and with it the live filter.
_SYNC_BYTES = 64 * 1024 * 1024


class Snapshot(msgspec.Struct, frozen=True):
    path: str
    size_bytes: int
    count: int
    queued: int


def save(source: FilterData, path: Path, progress: Progress = lambda done, total: None) -> Snapshot:
    started, tally = time.time(), _Tally()
    try:
        with atomic_file(path) as file:
            start = _START.pack(MAGIC, FORMAT_VERSION)
            file.write(start)
            checksum, size, synced = zlib.crc32(start), len(start), 0
            for kind, data in _ended(tally.passing(frames.watched(frames.read(source), progress))):
                head = _HEAD.pack(kind, len(data))
                checksum = zlib.crc32(data, zlib.crc32(head, checksum))
                file.writelines([head, data, _CHECKSUM.pack(checksum)])
                size += len(head) + len(data) + _CHECKSUM.size
                if size - synced >= _SYNC_BYTES and hasattr(os, "posix_fadvise") and file.seekable():
                    # Starts writing without waiting, and keeps the filter's pages in the cache instead.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                    synced = size
    except OSError as error:
        raise FilterFull(f"cannot write {path}: {error.strerror}", code="snapshot_failed") from error
    with contextlib.suppress(UrlseenError):  # A full Redis is worth a snapshot all the more.
        source.seen.relabel(last_snapshot=started)
    return Snapshot(str(path), size, tally.count, tally.queued)


def save_in(
    folder: Path,
    name: str,
    source: FilterData,
    keep: int | None,
    progress: Progress = lambda done, total: None,
) -> Snapshot:
    """Save under the filter's name and the time, then delete all but its newest `keep` snapshots."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise FilterFull(f"cannot make {folder}: {error.strerror}", code="snapshot_failed") from error
    remove_abandoned(folder, f"*{SUFFIX}")
    path = folder / f"{name}-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}{SUFFIX}"
    snapshot = save(source, path, progress)
    if keep:
        # The new one is spared by name: after the clock was set back it does not sort last.
        others = [other for other in saved_in(folder, name) if other != path]
        for old in others[: max(len(others) - keep + 1, 0)]:
            old.unlink(missing_ok=True)
    return snapshot


def saved_in(folder: Path, name: str) -> list[Path]:
    """Return a filter's snapshots, oldest first."""
    pattern = re.compile(rf"{re.escape(name)}-\d{{8}}T\d{{6}}\.\d{{6}}Z")
    return sorted(path for path in folder.glob(f"*{SUFFIX}") if pattern.fullmatch(path.stem))


def is_replaceable(path: Path) -> bool:
    """Say whether a file is a snapshot or empty."""
    with path.open("rb") as file:
        return file.read(len(MAGIC)) in (MAGIC, b"")


def load(path: Path) -> Iterator[Frame]:
    """Yield a snapshot's frames, each only once its checksum has held."""
    with path.open("rb") as file:
        length = os.fstat(file.fileno()).st_size

        def take(count: int) -> bytes:
            if file.tell() + count > length:
                raise DataLost(
                    f"{path} is cut short or damaged after byte {file.tell():,}; use another snapshot"
                )
            return file.read(count)

        if not length or not MAGIC.startswith(file.peek()[: len(MAGIC)]):
            raise DataLost(
                f"{path} is not a urlseen snapshot; `urlseen copy` takes a folder or a .bloom file"
            )
        start = take(_START.size)
        if not 1 <= (version := _START.unpack(start)[1]) <= FORMAT_VERSION:
            raise DataLost.newer(str(path), version, FORMAT_VERSION)
        checksum = zlib.crc32(start)
        while True:
            head = take(_HEAD.size)
            kind, size = _HEAD.unpack(head)
            data = take(size)
            checksum = zlib.crc32(data, zlib.crc32(head, checksum))
            if take(_CHECKSUM.size) != _CHECKSUM.pack(checksum) or (kind == _END and file.tell() != length):
                raise DataLost(f"{path} fails its checksum near byte {file.tell():,}; use another snapshot")
            if kind == _END:
                return
            yield Frame(kind, data)


def verify(path: Path, progress: Progress = lambda done, total: None) -> Snapshot:
    tally = _Tally()
    for _ in tally.passing(frames.watched(load(path), progress)):
        pass
    return Snapshot(str(path), path.stat().st_size, tally.count, tally.queued)


class _Tally:
    count = queued = 0

    def passing(self, stream: Iterable[Frame]) -> Iterator[Frame]:
        for frame in stream:
            if frame.kind == frames.COUNTS:
                self.count = sum(msgspec.json.decode(frame.data).values())
            elif frame.kind in queue_frames.WITH_ENTRIES:
                self.queued += len(msgspec.msgpack.decode(frame.data, type=list[msgspec.Raw]))
            yield frame


def _ended(stream: Iterable[Frame]) -> Iterator[Frame]:
    yield from stream
    yield Frame(_END, b"")
