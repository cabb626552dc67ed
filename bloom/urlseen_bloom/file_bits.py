"""A filter in one memory-mapped file, shared by every process that opens it.

A layer never moves, and a bit is never cleared while its layer lives. So a plain copy of the live file,
which reads the header first, holds every key recorded before it began.
"""

import contextlib
import fcntl
import logging
import mmap
import os
import time
from collections.abc import Iterator, MutableSequence
from pathlib import Path
from typing import cast

from urlseen_bloom import file_header
from urlseen_bloom.errors import DataLost, FilterFull, UnknownFilter
from urlseen_bloom.file_header import CHANGES, LAST_RECEIPT_MS, QUEUE_SERIAL, SYNCED_AT_MS, Contents, Header
from urlseen_bloom.files import begin_partial, sync_file, sync_folder
from urlseen_bloom.local import GONE, LocalBits, advise
from urlseen_bloom.lock import Lock
from urlseen_bloom.manifest import Counts, Layer, Manifest

log = logging.getLogger("urlseen")

_ZEROS_AT_ONCE = 1 << 20


class FileBits(LocalBits):
    def __init__(self, path: Path, descriptor: int, lock: Lock, partial: Path | None = None) -> None:
        self.path, self.lock = path, lock
        self._mapping = Lock()  # Readers map layers too, and take no other lock.
        self._file = open(descriptor, "r+b", buffering=0)  # noqa: SIM115  # lives as long as this object
        self._partial = partial
        self._views = {}
        self._offsets: dict[int, int] = {}
        self._changes = -1
        self._attach(Header.create(descriptor, path) if partial else Header(descriptor, path))

    @classmethod
    def open(cls, path: Path, lock: Lock) -> "FileBits":
        bits = cls(path, os.open(path, os.O_RDWR), lock)
        bits._reload(opening=True)
        return bits

    @classmethod
    def stage(cls, path: Path, manifest: Manifest) -> "FileBits":
        """Make bits that nobody else can reach yet. Hold the lock of `path` to publish them."""
        partial, descriptor = begin_partial(path.resolve(), manifest.uid)
        try:
            bits = cls(path, descriptor, Lock(), partial)
            bits.swap(manifest, manifest)
        except BaseException:
            partial.unlink()
            raise
        return bits

    @staticmethod
    def delete(path: Path) -> str | None:
        """Remove a filter file, even a damaged one, under its lock. Return its uid if that can be read."""
        uid = _retire(path)
        path.unlink()
        return uid

    @property
    def queue_serial(self) -> int:
        return self._words[QUEUE_SERIAL]

    @queue_serial.setter
    def queue_serial(self, serial: int) -> None:
        self._words[QUEUE_SERIAL] = serial

    @property
    def last_receipt_ms(self) -> int:
        return self._words[LAST_RECEIPT_MS]

    @last_receipt_ms.setter
    def last_receipt_ms(self, milliseconds: int) -> None:
        self._words[LAST_RECEIPT_MS] = milliseconds

    def load(self) -> Manifest:
        if self._words[CHANGES] != self._changes:
            self._reload()
        return self._manifest

    def swap(self, old: Manifest, new: Manifest) -> None:
        sizes = {layer.id: layer.blocks * new.shape.block_bytes for layer in new.layers}
        offsets = {key: offset for key, offset in self._offsets.items() if key in sizes}
        for key in [key for key in sizes if key not in offsets]:
            # Not over the layers being dropped: until the header is written, they are still the filter.
            taken = [(self._offsets[x], len(view)) for x, view in self._views.items()]
            offsets[key] = self._allocate(sizes[key], taken + [(offsets[x], sizes[x]) for x in offsets])
            self._set_counts({key: 0})
        dropped = [(self._offsets[key], len(view)) for key, view in self._views.items() if key not in sizes]
        contents = Contents(new, [offsets[key] for key in sizes])
        with self._mapping:
            self._header.write(contents)
            self._map_layers(contents)
            self._changes = self._words[CHANGES]
        for offset, size in dropped:
            self._punch(offset, size)

    def read_blocks(self, layer: Layer, first: int, count: int) -> bytes:
        size, offset = self._manifest.shape.block_bytes, self._offsets.get(layer.id)
        if offset is None:
            return bytes(count * size)  # It has expired meanwhile.
        return os.pread(self._descriptor, count * size, offset + first * size)

    def write_blocks(self, layer: Layer, first: int, data: bytes) -> None:
        self._write(self._offsets[layer.id] + first * self._manifest.shape.block_bytes, data)

    def publish(self, counts: Counts, replace: bool) -> str | None:
        assert self._partial
        self._set_counts(counts)
        self.sync()
        if self.path.exists() and not replace:
            raise FileExistsError(self.path)
        replaced = _retire(self.path)
        self._partial.replace(self.path.resolve())  # A symbolic link stays.
        self._partial = None
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        sync_folder(self.path.resolve().parent)
        return replaced

    def check_health(self) -> None:
        self.load()
        if not self._is_at_path():
            self.load()  # If it was deleted or restored by us just now, this says so.
            raise DataLost(
                f"{self.path} was removed or replaced while in use; restart to use what is there now"
            )

    def sync(self) -> None:
        started = time.time()
        # Unlike mmap.flush, this releases the GIL; it writes mapped pages all the same.
        sync_file(self._descriptor)
        self._words[SYNCED_AT_MS] = int(started * 1000)

    def synced_at(self) -> float:
        return self._words[SYNCED_AT_MS] / 1000

    def close(self) -> None:
        with self.lock.threads, self._mapping:
            if self._partial:
                self._partial.unlink(missing_ok=True)
            self._changes = -1
            self._use(self._manifest.changed(layers=()), {})
            self._file.close()

    @property
    def _descriptor(self) -> int:
        if self._file.closed:
            raise UnknownFilter(GONE)
        return self._file.fileno()

    def _attach(self, header: Header) -> None:
        self._header, self._words = header, header.words
        self._counts = cast(MutableSequence[int], header.counts)

    def _is_at_path(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), (self._partial or self.path).stat())
        except FileNotFoundError:
            return False

    def _reload(self, opening: bool = False) -> None:
        # While another holds the lock the header may be about to change, so then it is read again next time.
        is_settled = self.lock.acquire(blocking=False)
        try:
            with self._mapping:
                if not self._is_at_path():
                    raise UnknownFilter(GONE)
                contents = self._fit_to_length(self._header.read(), is_settled)
                if opening:
                    # A copy may be sparse, and writing to a hole on a full disk would kill the process.
                    for layer, offset in zip(contents.manifest.layers, contents.offsets, strict=True):
                        self._reserve_disk(offset, layer.blocks * contents.manifest.shape.block_bytes)
                self._map_layers(contents)
                if is_settled:
                    self._changes = self._words[CHANGES]
        finally:
            if is_settled:
                self.lock.release()

    def _fit_to_length(self, contents: Contents, may_write: bool) -> Contents:
        """Refuse a truncated file. Accept a copy whose length was taken just before a layer was added."""
        manifest, length = contents.manifest, os.fstat(self._descriptor).st_size
        ends = [
            offset + layer.blocks * manifest.shape.block_bytes
            for layer, offset in zip(manifest.layers, contents.offsets, strict=True)
        ]
        kept = next((number for number, end in enumerate(ends) if end > length), None)
        if kept is None:
            return contents
        if not kept or contents.offsets[kept] != length:
            raise DataLost(
                f"{self.path} is truncated: it has {length:,} of {max(ends):,} bytes; "
                "restore it from a snapshot or a copy"
            )
        contents = Contents(manifest.changed(layers=manifest.layers[:kept]), contents.offsets[:kept])
        if may_write:
            log.warning(
                "%s lacks its newest layer, as a copy does that began before the layer was added; "
                "URLs recorded since then count as new",
                self.path,
            )
            self._header.write(contents)
        return contents

    def _map_layers(self, contents: Contents) -> None:
        manifest = contents.manifest
        self._offsets = {x.id: offset for x, offset in zip(manifest.layers, contents.offsets, strict=True)}
        self._use(manifest, {x.id: self._views.get(x.id) or self._map(manifest, x) for x in manifest.layers})

    def _map(self, manifest: Manifest, layer: Layer) -> memoryview:
        offset = self._offsets[layer.id]
        lead = offset % mmap.ALLOCATIONGRANULARITY
        size = lead + layer.blocks * manifest.shape.block_bytes
        region = mmap.mmap(self._descriptor, size, offset=offset - lead)
        advise(region, "MADV_RANDOM")
        return memoryview(region)[lead:]

    def _allocate(self, size: int, taken: list[tuple[int, int]]) -> int:
        """Return the offset of `size` zero bytes on disk: where an expired layer was, or else at the end."""
        length = os.fstat(self._descriptor).st_size
        for start, end in _gaps(taken, length):
            if end - start >= size:
                if not self._punch(start, size):
                    self._write_zeros(start, size)
                self._reserve_disk(start, size)
                sync_file(self._descriptor)  # Or a power cut could leave the old bits under the new header.
                return start
        start = -(-length // file_header.PAGE) * file_header.PAGE
        try:
            self._reserve_disk(start, size)
        except FilterFull:
            os.ftruncate(self._descriptor, length)
            raise
        return start

    def _reserve_disk(self, offset: int, size: int) -> None:
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self._descriptor, offset, size)
            elif offset >= os.fstat(self._descriptor).st_size:
                self._write_zeros(offset, size)
        except OSError as error:
            raise FilterFull(
                f"cannot set aside {size:,} bytes for {self.path}: {error.strerror}; free some disk space",
                code="disk_full",
            ) from error

    def _punch(self, offset: int, size: int) -> bool:
        """Give a region's disk space back and leave it reading as zeros, if the system can."""
        if offset % mmap.PAGESIZE or size % mmap.PAGESIZE:
            return False
        with mmap.mmap(self._descriptor, size, offset=offset) as region:
            return advise(region, "MADV_REMOVE")

    def _write_zeros(self, offset: int, size: int) -> None:
        for done in range(0, size, _ZEROS_AT_ONCE):
            self._write(offset + done, bytes(min(_ZEROS_AT_ONCE, size - done)))

    def _write(self, offset: int, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.pwrite(self._descriptor, rest, offset + len(data) - len(rest)) :]


def _gaps(taken: list[tuple[int, int]], length: int) -> Iterator[tuple[int, int]]:
    start = file_header.SIZE
    for offset, size in sorted(taken):
        yield start, offset
        start = offset + size
    yield start, length


def _retire(path: Path) -> str | None:
    """Make every process that has `path` open look again at what is there. Return the filter's uid."""
    with contextlib.suppress(FileNotFoundError, DataLost), path.open("r+b") as file:
        header = Header(file.fileno(), path)
        header.words[CHANGES] += 1
        return header.read().manifest.uid
    return None
