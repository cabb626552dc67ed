"""The seam between a filter's logic and where its bits are kept.

Keys arrive as digests (see `kernel`), and answers are flags: one byte a key, 1 for new.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator

from urlseen_bloom.manifest import Counts, Layer, Manifest

_CHUNK_BYTES = 1024 * 1024


def chunks(manifest: Manifest, layer: Layer) -> Iterator[tuple[int, int]]:
    """Yield the first block, and the number of blocks, of each piece in which a layer is moved."""
    step = _CHUNK_BYTES // manifest.shape.block_bytes
    return ((first, min(step, layer.blocks - first)) for first in range(0, layer.blocks, step))


class Stale(Exception):
    """The manifest has changed since it was loaded. Nothing was done; load it and start again."""


class Journal(ABC):
    """What must be stored about a batch before its bits are set."""

    @abstractmethod
    def write(self, new: bytes) -> None:
        """Store it, given which keys are about to be added."""

    def only(self, flags: bytes) -> "Journal | None":
        """Return the journal for adding the flagged keys once more, if that needs one."""
        return None


class Store(ABC):
    lock: contextlib.AbstractContextManager[object]
    """Held around `load` and the calls that use its manifest. Redis needs none: it checks the version."""

    @abstractmethod
    def load(self) -> Manifest:
        """Return the manifest, cheaply. If it is out of date, the calls that take it raise `Stale`."""

    @abstractmethod
    def counts(self, manifest: Manifest) -> Counts: ...

    @abstractmethod
    def swap(self, old: Manifest, new: Manifest) -> None:
        """Replace `old` by `new`, allocating the layers that it adds and freeing those that it drops."""

    @abstractmethod
    def find_new(self, manifest: Manifest, digests: bytes, first_only: bool, skip: int = 0) -> bytes:
        """Flag the keys that no layer after the first `skip` holds; with `first_only`, not their repeats."""

    @abstractmethod
    def reserve(self, manifest: Manifest, wanted: int, limit: int) -> bool:
        """Raise the last layer's count by `wanted`, unless that passes `limit`."""

    @abstractmethod
    def refund(self, layer: Layer, count: int) -> None:
        """Lower a layer's count."""

    @abstractmethod
    def insert(self, manifest: Manifest, digests: bytes, new: bytes, journal: Journal | None) -> bytes:
        """Add the flagged keys to the last layer. Flag those that no other caller is known to have added."""

    @abstractmethod
    def remove(self, layer: Layer, digests: bytes) -> bytes:
        """Take keys out of a counting layer, and flag those that it held."""

    @abstractmethod
    def read_blocks(self, layer: Layer, first: int, count: int) -> bytes:
        """Return whole blocks. Needs no lock, so writers go on meanwhile."""

    @abstractmethod
    def write_blocks(self, layer: Layer, first: int, data: bytes) -> None:
        """Fill blocks of a staged store: one that was made but is not yet published under its name."""

    @abstractmethod
    def publish(self, counts: Counts, replace: bool) -> str | None:
        """Give a staged store its name in one step, and return the uid of the filter that it replaced.

        Raises `FileExistsError` if the name is taken and `replace` is false.
        """

    @abstractmethod
    def check_health(self) -> None:
        """Raise if the stored data cannot be reached, or is gone."""

    @abstractmethod
    def sync(self) -> None:
        """Make what was written survive a power cut, where that is this process's job."""

    @abstractmethod
    def close(self) -> None: ...

    def synced_at(self) -> float | None:
        return None
