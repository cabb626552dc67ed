"""Filters in memory or in a folder."""

import contextlib
import re
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from urlseen.stores.base import INDEX_KINDS, NAME_PATTERN, FilterData, OldQueue, Store, check_name
from urlseen.stores.mapped_receipts import MappedReceipts
from urlseen.stores.sqlite import upgrade
from urlseen.stores.sqlite.database import Database
from urlseen.stores.sqlite.records import SqliteRecords
from urlseen_bloom.errors import InvalidInput, UrlseenError
from urlseen_bloom.file_bits import FileBits
from urlseen_bloom.files import remove_abandoned
from urlseen_bloom.local import LocalBits, MemoryBits
from urlseen_bloom.lock import Lock
from urlseen_bloom.manifest import Manifest

if TYPE_CHECKING:
    from urlseen.stores.index.base import Index


_PAUSE_SECONDS = 0.002
_RECEIPT_BYTES = 64


class LocalData(FilterData):
    def __init__(self, bits: LocalBits, sidecar_stem: Path | None) -> None:
        super().__init__(bits)
        self._bits, self._stem = bits, sidecar_stem
        self._database = Database(self._sidecar("queue"), bits)
        self.receipts = self._receipts = MappedReceipts(sidecar_stem, bits)
        self.records = self._records = SqliteRecords(self._database, self.seen)
        if sidecar_stem:
            self.usual_log_bytes = 10**9

    def recording(self, enqueues: bool) -> AbstractContextManager[object]:
        return self._records.stepping() if enqueues else self._bits.lock

    def let_others_in(self) -> None:
        time.sleep(_PAUSE_SECONDS)

    def try_lock(self, receipt_sizes: Sequence[int]) -> bool:
        if not self._bits.lock.acquire(blocking=False):
            return False
        if receipt_sizes and not self._receipts.is_ready(
            _RECEIPT_BYTES * len(receipt_sizes) + sum(receipt_sizes)
        ):
            self._bits.lock.release()
            return False
        return True

    def check_health(self) -> None:
        super().check_health()
        for kind in INDEX_KINDS:
            self.index(kind).count()

    def check_queue(self) -> None:
        self._records.require_all_batches()

    def old_queue(self) -> OldQueue | None:
        self._database.open()
        with self._database.in_use:
            is_old = upgrade.is_under_way(self._database.checked())
        return upgrade.OldTables(self._database, self._records, self._receipts) if is_old else None

    def recover(self) -> None:
        with self._bits.lock:
            self._bits.queue_serial = min(self._bits.queue_serial, self._records.serial())

    def tidy(self) -> bool:
        with self._bits.lock:
            self._receipts.forget_expired()
            return self._database.exists and self._records.free_some()

    def close_sidecars(self) -> None:
        if self._bits.lock.acquire(blocking=False):  # Else another process is using them.
            try:
                self._receipts.close()
                with contextlib.suppress(UrlseenError):
                    self._records.close()
            finally:
                self._bits.lock.release()
        self._database.close()
        self._records.forget()
        super().close_sidecars()

    def _open_index(self, kind: str) -> "Index":
        from urlseen.stores.sqlite.index import SqliteIndex

        return SqliteIndex(self._sidecar(kind))

    def _sidecar(self, kind: str) -> Path | None:
        return self._stem and Path(f"{self._stem}.{kind}.sqlite")


class MemoryStore(Store):
    shown, shares_its_data = "memory", True

    def __init__(self) -> None:
        self._filters: dict[str, FilterData] = {}

    def names(self) -> list[str]:
        return sorted(self._filters)

    def _open(self, name: str) -> FilterData:
        if name not in self._filters:
            raise FileNotFoundError(name)
        return self._filters[name]

    def _stage(self, name: str, manifest: Manifest) -> FilterData:
        return LocalData(MemoryBits(manifest), None)

    def _publish(self, name: str, data: FilterData, counts: dict[int, int], replace: bool) -> None:
        data.seen.bits.publish(counts, replace)
        if replace:
            self._unpublish(name)
        if self._filters.setdefault(name, data) is not data:
            raise FileExistsError(name)

    def _unpublish(self, name: str) -> None:
        if data := self._filters.pop(name, None):
            data.close()

    def _purge(self, name: str, uid: str) -> None:
        """Closing has freed it."""


class FolderStore(Store):
    """The SQLite files are named by the filter's uid, so renaming the `.bloom` file replaces them all."""

    def __init__(self, folder: Path, patience: float | None = None) -> None:
        if folder.exists() and not folder.is_dir():
            raise InvalidInput(f"{folder} is a file; a store is a folder, a .bloom file, memory or Redis")
        self._folder, self.shown, self._patience = folder, str(folder), patience

    def names(self) -> list[str]:
        return sorted(x.stem for x in self._folder.glob("*.bloom") if re.fullmatch(NAME_PATTERN, x.stem))

    def delete(self, name: str) -> None:
        if check_name(name) not in self.names() and not self.remains(name):
            raise self._unknown(name)
        with self._lock(name):
            for uid in {self._unpublish(name), *self._queues_at_rest(name)}:
                if uid:
                    self._purge(name, uid)

    def remains(self, name: str) -> str | None:
        if not self._queues_at_rest(name):
            return None
        with self._lock(name):  # A deletion may be under way.
            return None if self._path(name).exists() else min(self._queues_at_rest(name), default=None)

    def turn(self, name: str) -> Lock:
        return Lock(self._path(name).with_suffix(".turn"))

    def _open(self, name: str) -> FilterData:
        bits = FileBits.open(self._path(name), self._lock(name))
        return LocalData(bits, self._folder / f"{name}.{bits.load().uid}")

    def _stage(self, name: str, manifest: Manifest) -> FilterData:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for uid in remove_abandoned(self._folder, f"{name}.bloom"):
            self._purge(name, uid)
        return LocalData(FileBits.stage(self._path(name), manifest), self._folder / f"{name}.{manifest.uid}")

    def _publish(self, name: str, data: FilterData, counts: dict[int, int], replace: bool) -> str | None:
        data.close_sidecars()  # Closing syncs them.
        data.seen.bits.sync()  # The long part, before the lock.
        with self._lock(name):
            replaced = data.seen.bits.publish(counts, replace)
        data.close()
        return replaced

    def _unpublish(self, name: str) -> str | None:
        return FileBits.delete(self._path(name)) if self._path(name).exists() else None

    def _purge(self, name: str, uid: str) -> None:
        sidecars = list(self._folder.glob(f"{name}.{uid}.*"))
        if sidecars and uid != self._published_uid(name):
            for path in sidecars:
                path.unlink(missing_ok=True)

    def _published_uid(self, name: str) -> str | None:
        with (
            contextlib.suppress(FileNotFoundError, UrlseenError),
            contextlib.closing(self._open(name)) as data,
        ):
            return data.seen.state()[0].uid
        return None

    def _queues_at_rest(self, name: str) -> set[str]:
        """Return the uids of a name's queues, but for those of filters that are still being made."""
        found = (
            re.fullmatch(r"[0-9a-f]+", path.name[len(name) + 1 : -len(".queue.sqlite")])
            for path in self._folder.glob(f"{name}.*.queue.sqlite")
        )
        return {uid[0] for uid in found if uid and not any(self._folder.glob(f"*{uid[0]}*partial"))}

    def _lock(self, name: str) -> Lock:
        return Lock(self._path(name).with_suffix(".lock"), self._patience)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.bloom"
