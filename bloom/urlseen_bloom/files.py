"""Files that appear whole or not at all, private to their owner."""

import contextlib
import fcntl
import glob
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".partial"


def open_private(path: Path, flags: int = os.O_RDWR | os.O_CREAT) -> int:
    return os.open(path, flags, 0o600)


def begin_partial(path: Path, token: str) -> tuple[Path, int]:
    """Create the hidden file that will become `path`. Its lock shows that its writer is alive."""
    partial = path.with_name(f".{path.name}.{token}{PARTIAL}")
    try:
        descriptor = open_private(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return partial, descriptor


def remove_abandoned(folder: Path, pattern: str) -> list[str]:
    """Remove the partial files, for names like `pattern`, of killed writers. Return their tokens."""
    tokens = []
    for partial in folder.glob(f".{pattern}.*{PARTIAL}"):
        with contextlib.suppress(OSError), partial.open("rb") as file:
            # An empty one may be a moment old and not locked yet.
            if partial.stat().st_size:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                partial.unlink()
                tokens.append(partial.name.removesuffix(PARTIAL).rpartition(".")[2])
    return tokens


def sync_file(descriptor: int) -> None:
    """Make what was written to a file survive a power cut."""
    if not _sync_fully(descriptor):
        getattr(os, "fdatasync", os.fsync)(descriptor)


def sync_folder(folder: Path) -> None:
    """Make a rename or a new name in `folder` survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not _sync_fully(descriptor):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_fully(descriptor: int) -> bool:
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync leaves it in the drive's cache.
        with contextlib.suppress(OSError):  # Network volumes refuse this.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return True
    return False


def _open_stream(path: Path) -> BinaryIO | None:
    """Open `path` if a rename would replace it instead of writing to it."""
    try:
        is_regular = stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return None
    hop, descriptors = path, Path("/dev/fd").resolve()
    while hop.parent.resolve() != descriptors and hop.is_symlink():
        hop = hop.parent / hop.readlink()
    if hop.parent.resolve() == descriptors and hop.name.isdecimal():
        # Opening it anew would lose the position that the shell gave it, as with `>> log`.
        return open(int(hop.name), "wb", closefd=False)
    return None if is_regular else path.open("wb")


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path`, synced, only if the block ends without an error.

    A symbolic link stays, and the file behind it is replaced. A device, a pipe or an open descriptor
    such as /dev/stdout is written to directly, so it may receive a part.
    """
    if (stream := _open_stream(path)) is not None:
        with stream:
            yield stream
        return
    if path.is_symlink():
        path = path.resolve()
    remove_abandoned(path.parent, glob.escape(path.name))
    partial, descriptor = begin_partial(path, secrets.token_hex(4))
    try:
        with open(descriptor, "wb", closefd=False) as file:
            yield file
        sync_file(descriptor)
        partial.replace(path)
        sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)
        os.close(descriptor)
