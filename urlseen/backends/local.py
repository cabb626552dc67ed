"""Filters in memory or in a folder."""

import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from urlseen.backends.base import NAME_PATTERN, Backend, Parts
from urlseen.queue.sqlite import SqliteLedger
from urlseen_bloom.bloom import Bloom
from urlseen_bloom.errors import InvalidInput, UrlseenError
from urlseen_bloom.file_store import FileStore
from urlseen_bloom.files import remove_abandoned
from urlseen_bloom.local import LocalStore, MemoryStore
from urlseen_bloom.manifest import Manifest

if TYPE_CHECKING:
    from urlseen.index.base import Index


def _parts(store: LocalStore, sidecar_stem: Path | None) -> Parts:
    def sidecar(kind: str) -> Path | None:
        return sidecar_stem and Path(f"{sidecar_stem}.{kind}.sqlite")

    def open_index(kind: str) -> "Index":
        from urlseen.index.sqlite import SqliteIndex

        return SqliteIndex(sidecar(kind))

    bloom = Bloom(store)
    return Parts(bloom, SqliteLedger(sidecar("queue"), bloom, store), open_index)


class MemoryBackend(Backend):
    shown = "memory"

    def __init__(self) -> None:
        self._filters: dict[str, Parts] = {}

    def names(self) -> list[str]:
        return sorted(self._filters)

    def _open(self, name: str) -> Parts:
        if name not in self._filters:
            raise FileNotFoundError(name)
        return self._filters[name]

    def _stage(self, name: str, manifest: Manifest) -> Parts:
        return _parts(MemoryStore(manifest), None)

    def _publish(self, name: str, parts: Parts, counts: dict[int, int], replace: bool) -> None:
        parts.bloom.store.publish(counts, replace)
        if replace:
            self._unpublish(name)
        if self._filters.setdefault(name, parts) is not parts:
            raise FileExistsError(name)

    def _unpublish(self, name: str) -> None:
        if parts := self._filters.pop(name, None):
            parts.close()

    def _purge(self, name: str, uid: str) -> None:
        """Closing has freed it."""


class FolderBackend(Backend):
    """The SQLite files are named by the filter's uid, so renaming the `.bloom` file replaces them all."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InvalidInput(f"{folder} is a file; a store is a folder, a .bloom file, memory or Redis")
        self._folder, self.shown = folder, str(folder)

    def names(self) -> list[str]:
        return sorted(x.stem for x in self._folder.glob("*.bloom") if re.fullmatch(NAME_PATTERN, x.stem))

    def _open(self, name: str) -> Parts:
        store = FileStore.open(self._path(name))
        with store.lock:
            return _parts(store, self._folder / f"{name}.{store.load().uid}")

    def _stage(self, name: str, manifest: Manifest) -> Parts:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for uid in remove_abandoned(self._folder, f"{name}.bloom"):
            self._purge(name, uid)
        return _parts(FileStore.stage(self._path(name), manifest), self._folder / f"{name}.{manifest.uid}")

    def _publish(self, name: str, parts: Parts, counts: dict[int, int], replace: bool) -> str | None:
        parts.close_sidecars()  # Closing syncs them.
        replaced = parts.bloom.store.publish(counts, replace)
        parts.close()
        return replaced

    def _unpublish(self, name: str) -> str | None:
        return FileStore.delete(self._path(name))

    def _purge(self, name: str, uid: str) -> None:
        sidecars = list(self._folder.glob(f"{name}.{uid}.*.sqlite*"))
        if sidecars and uid != self._published_uid(name):
            for path in sidecars:
                path.unlink(missing_ok=True)

    def _published_uid(self, name: str) -> str | None:
        with (
            contextlib.suppress(FileNotFoundError, UrlseenError),
            contextlib.closing(self._open(name)) as parts,
        ):
            return parts.bloom.state()[0].uid
        return None

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.bloom"
