"""Files and folders, on this machine or behind an address such as s3://bucket/key."""

import contextlib
import errno
import fcntl
import io
import os
import posixpath
import re
import secrets
import shutil
import stat
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from urlseen_bloom.errors import Conflict, InvalidInput, Unavailable
from urlseen_bloom.files import PARTIAL, atomic_file, begin_partial

Range = tuple[int, int]
_BUFFER_BYTES = 256 * 1024
_REMOTE_BLOCK_BYTES = 16 * 1024 * 1024
_REMOVALS_AT_ONCE = 16
_UNFINISHED = re.compile(rf"\.(.*)\.[0-9a-f]{{8}}{re.escape(PARTIAL)}", re.DOTALL)


class Stamp(NamedTuple):
    """What tells that a file has changed."""

    size: int
    version: str


@dataclass(frozen=True)
class Place(ABC):
    """An absolute path or address, which means the same in every process."""

    path: str

    def __str__(self) -> str:
        return self.path

    def __truediv__(self, name: str) -> Self:
        return type(self)(posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return type(self)(posixpath.dirname(self.path))

    def resolved(self) -> Self:
        return self

    def holds(self, other: "Place") -> bool:
        """Return whether `other` is this place or lies below it."""
        return f"{other.resolved()}/".startswith(self.resolved().path.rstrip("/") + "/")

    def is_stream(self) -> bool:
        """Return whether this is a pipe or a device, which can be read once and only here."""
        return False

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write(self, *pieces: bytes) -> None:
        with self.create() as file:
            file.writelines(pieces)

    def create_named(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        """Like `create`, for a name that the user gave, which may be a link or a device."""
        return self.create()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Create this folder, and keep other runs out of it where the file system can."""
        yield

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def stamp(self) -> Stamp: ...

    @abstractmethod
    def names(self) -> set[str]:
        """Return the names in this folder; none if it is missing."""

    @abstractmethod
    def files(self) -> Mapping[str, Stamp | None]:
        """Return all files below this folder, by their paths from it. A broken link has no stamp."""

    @abstractmethod
    def open(self) -> IO[bytes]: ...

    @abstractmethod
    def create(self, sync: bool = True) -> contextlib.AbstractContextManager[IO[bytes]]:
        """Give a file that takes this name only if the block ends without an error."""

    @abstractmethod
    def remove(self) -> None:
        """Remove this file or folder, if it is there."""

    @classmethod
    @abstractmethod
    def read_ranges(cls, wanted: Sequence[tuple[Self, Range]]) -> list[bytes]: ...


class Local(Place):
    def resolved(self) -> Self:
        return type(self)(os.path.realpath(self.path))

    def is_folder(self) -> bool:
        return os.path.isdir(self.path)

    def leads_above(self) -> bool:
        return os.path.islink(self.path) and any(self.holds(Local(str(x))) for x in Path(self.path).parents)

    def is_stream(self) -> bool:
        if self.path.startswith(("/dev/fd/", "/dev/std", "/proc/self/")):
            return True
        return os.path.exists(self.path) and not (os.path.isfile(self.path) or self.is_folder())

    def stamp(self) -> Stamp:
        return _local_stamp(os.stat(self.path))

    def names(self) -> set[str]:
        return set(os.listdir(self.path)) if self.is_folder() else set()

    def files(self) -> Mapping[str, Stamp | None]:
        def refuse(error: OSError) -> None:
            raise error

        found: dict[str, Stamp | None] = {}
        for folder, folders, names in os.walk(self.path, onerror=refuse, followlinks=True):
            # A link back up would never end.
            folders[:] = [name for name in folders if not (Local(folder) / name).leads_above()]
            below = Path(folder).relative_to(self.path)
            for name in names:
                try:
                    if stat.S_ISREG((status := os.stat(os.path.join(folder, name))).st_mode):
                        found[str(below / name)] = _local_stamp(status)
                except FileNotFoundError:
                    found[str(below / name)] = None
        return found

    def open(self) -> IO[bytes]:
        return open(self.path, "rb", _BUFFER_BYTES)

    @contextlib.contextmanager
    def create(self, sync: bool = True) -> Iterator[IO[bytes]]:
        # Not `atomic_file`, which searches the folder for each file that it writes.
        os.makedirs(self.parent.path, exist_ok=True)
        partial, descriptor = begin_partial(Path(self.path), secrets.token_hex(4))
        try:
            with open(descriptor, "wb", _BUFFER_BYTES) as file:
                yield file
                file.flush()
                if sync:
                    os.fsync(descriptor)
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)

    def create_named(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        return atomic_file(Path(self.path))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        os.makedirs(self.path, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(f"Another run is using {self}: wait for it, or use other folders.") from None
            except OSError:
                pass  # NFS cannot lock a folder.
            yield
        finally:
            os.close(descriptor)

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            (shutil.rmtree if self.is_folder() else os.unlink)(self.path)

    @classmethod
    def read_ranges(cls, wanted: Sequence[tuple[Self, Range]]) -> list[bytes]:
        pieces = []
        for place, (start, end) in wanted:
            with open(place.path, "rb") as file:
                file.seek(start)
                pieces.append(file.read(end - start))
        return pieces


class Remote(Place):
    @property
    def _system(self) -> Any:
        try:
            import fsspec

            # Other processes write here, so a remembered listing would be wrong.
            return fsspec.filesystem(self.path.partition("://")[0], use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InvalidInput(f"{self} cannot be opened ({error}). For s3://, add the extra [s3].") from None

    @contextlib.contextmanager
    def _in_errors(self) -> Iterator[None]:
        """s3fs does not say which address failed."""
        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.path) from None
        except PermissionError as error:
            raise PermissionError(errno.EACCES, str(error), self.path) from None

    def is_folder(self) -> bool:
        with self._in_errors():
            return bool(self._system.isdir(self.path))

    def stamp(self) -> Stamp:
        with self._in_errors():
            return _remote_stamp(self._system.info(self.path))

    def names(self) -> set[str]:
        try:
            return {posixpath.basename(path.rstrip("/")) for path in self._system.ls(self.path, detail=False)}
        except FileNotFoundError:
            return set()

    def files(self) -> Mapping[str, Stamp | None]:
        root = self._system.info(self.path)["name"]
        found = self._system.find(self.path, detail=True).items()
        # Consoles make an empty object whose name ends in a slash, to show a folder.
        files = {path.removeprefix(root).lstrip("/"): info for path, info in found if not path.endswith("/")}
        if climbing := [name for name in files if ".." in name.split("/")]:
            raise InvalidInput(f"{self / climbing[0]} has `..` in its name: rename it.")
        return {name: _remote_stamp(info) for name, info in files.items() if name}

    def open(self) -> IO[bytes]:
        # fsspec's own `readline` takes no limit, and reads a block for each line.
        return io.BufferedReader(
            self._system.open(self.path, "rb", block_size=_REMOTE_BLOCK_BYTES), _BUFFER_BYTES
        )

    @contextlib.contextmanager
    def create(self, sync: bool = True) -> Iterator[IO[bytes]]:
        # Closing one of fsspec's files publishes it, even after an error. So it gets only whole ones.
        with tempfile.TemporaryFile() as file:
            yield file
            file.flush()
            file.seek(0)
            self._system.put_file(f"/dev/fd/{file.fileno()}", self.path)

    def remove(self) -> None:
        # `rm` takes a path for a pattern, and would delete out1 for out[1].
        with contextlib.suppress(FileNotFoundError), ThreadPoolExecutor(_REMOVALS_AT_ONCE) as pool:
            list(pool.map(self._system.rm_file, self._system.find(self.path)))

    @classmethod
    def read_ranges(cls, wanted: Sequence[tuple[Self, Range]]) -> list[bytes]:
        starts, ends = zip(*(span for _, span in wanted), strict=True)
        paths = [place.path for place, _ in wanted]
        pieces: list[Any] = wanted[0][0]._system.cat_ranges(paths, list(starts), list(ends))
        for piece in pieces:
            if isinstance(piece, Exception):
                raise piece
        return pieces


def locate(name: str, dash: str = "/dev/stdout") -> Place:
    if name == "-":
        return Local(dash)
    if re.match(r"[a-z][a-z0-9+]*://", name) and not name.startswith("file://"):
        return Remote(name.rstrip("/"))
    return Local(str(Path(name.removeprefix("file://")).absolute()))


def remove_unfinished(folder: Place, names: set[str] | None = None) -> None:
    """Remove what killed writers left of these files in a folder, or of any."""
    if isinstance(folder, Local):
        for name in folder.names():
            if (match := _UNFINISHED.fullmatch(name)) and (names is None or match[1] in names):
                (folder / name).remove()


@contextlib.contextmanager
def remote_errors() -> Iterator[None]:
    """Turn what s3fs passes on from its libraries into one of our errors."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith(("botocore", "aiobotocore", "aiohttp", "fsspec")):
            raise Unavailable(f"The object store cannot be used: {error}") from None
        raise


def _local_stamp(status: os.stat_result) -> Stamp:
    # `cp -p` and `touch` can set the first time, and nothing can set the second.
    return Stamp(status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")


def _remote_stamp(info: dict[str, Any]) -> Stamp:
    versions = (info.get(name) for name in ("ETag", "etag", "generation", "mtime", "created"))
    return Stamp(info["size"], str(next(filter(None, versions), "")).strip('"'))
