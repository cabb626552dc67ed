"""A SQLite file beside a filter file, watched for loss and damage."""

import contextlib
import os
import sqlite3
from pathlib import Path

from urlseen.api.messages import DataLost, FilterFull, Unavailable, UrlseenError
from urlseen_bloom.files import open_private, sync_folder

# A larger file would take too long to open. Damage to it shows when the page is used.
_CHECKED_BYTES = 16 * 1024 * 1024
_SMALLEST_PAGE = 4096


class SqliteFile:
    """Once it is known to be lost or damaged it stays so, and takes no more writes."""

    def __init__(self, path: Path | None, way_on: str) -> None:
        self.path, self._way_on = path, way_on
        self._inodes: dict[str, int] = {}
        self._loss = ""

    def connect(self, timeout: float) -> sqlite3.Connection:
        self._inodes = {}
        if self.path:
            # Only if it is new: closing any descriptor of a file drops this process's locks on it.
            with contextlib.suppress(FileExistsError):
                os.close(open_private(self.path, os.O_CREAT | os.O_EXCL))  # Its side files get the same mode.
                sync_folder(self.path.parent)
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=timeout, isolation_level=None, check_same_thread=False
        )
        try:
            size = self.path.stat().st_size if self.path else 0
            if size % _SMALLEST_PAGE:
                raise self.damaged("it is cut short")
            if 0 < size <= _CHECKED_BYTES and connection.execute("PRAGMA quick_check(1)").fetchone() != (
                "ok",
            ):
                raise self.damaged("it fails SQLite's check")
        except BaseException:
            connection.close()
            raise
        return connection

    def watch(self) -> None:
        """Note which files are in use. SQLite would go on writing to them after they were deleted."""
        if self.path:
            self._inodes = {
                x: os.stat(x).st_ino for x in (str(self.path), f"{self.path}-wal") if os.path.exists(x)
            }

    def check(self) -> None:
        for path, inode in self._inodes.items():
            with contextlib.suppress(FileNotFoundError):
                if os.stat(path).st_ino == inode:  # several times as fast as pathlib
                    continue
            self._loss = (
                f"{path} was removed or replaced while in use; stop urlseen, then put it back, "
                f"restore a snapshot, or {self._way_on}"
            )
        if self._loss:
            raise DataLost(self._loss)

    def damaged(self, how: object) -> DataLost:
        self._loss = (
            f"{self.path} is damaged ({how}); restore a snapshot, or move that file away and {self._way_on}"
        )
        return DataLost(self._loss)

    def explain(self, error: sqlite3.DatabaseError) -> UrlseenError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            return FilterFull(f"no room on the disk for {self.path}; free some space", code="disk_full")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self.damaged(error)
        return Unavailable(f"cannot use {self.path or 'the store in memory'}: {error}")
