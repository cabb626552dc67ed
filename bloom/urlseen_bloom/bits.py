"""The seam between a filter's logic and where its bits are kept.

Keys arrive as digests (see `kernel`), and answers are flags: one byte a key, 1 for new.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from urlseen_bloom.lock import Lock
from urlseen_bloom.manifest import Counts, Layer, Manifest

_CHUNK_BYTES = 1024 * 1024


def chunks(manifest: Manifest, layer: Layer) -> Iterator[tuple[int, int]]:
    """Yield the first block, and the number of blocks, of each piece in which a layer is moved."""
    step = _CHUNK_BYTES // manifest.shape.block_bytes
    return ((first, min(step, layer.blocks - first)) for first in range(0, layer.blocks, step))


class Stale(Exception):
    """The manifest has changed since it was loaded. Nothing was done; load it and start again."""


class Attachment(NamedTuple):
    """What Redis, which has no lock, is to store about new keys in the script that sets their bits."""

    source: str
    """Lua that defines `before_bits(values)`."""
    keys: Sequence[str]
    """For each shard, the Redis key that the Lua finds in KEYS[1]."""
    values: Mapping[int, Any]
    """By the key's place in the batch."""


class Bits(ABC):
    lock: Lock
    """Held around every change. Redis needs none: it checks the manifest's version."""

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
    def insert(self, manifest: Manifest, digests: bytes, new: bytes, attachment: Attachment | None) -> bytes:
        """Add the flagged keys to the last layer. Flag those that no other caller is known to have added."""

    @abstractmethod
    def remove(self, layer: Layer, digests: bytes) -> bytes:
        """Take keys out of a counting layer, and flag those that it held."""

    @abstractmethod
    def read_blocks(self, layer: Layer, first: int, count: int) -> bytes:
        """Return whole blocks. Needs no lock, so writers go on meanwhile."""

    @abstractmethod
    def write_blocks(self, layer: Layer, first: int, data: bytes) -> None:
        """Fill blocks of staged bits, which were made but are not yet published under their name."""

    @abstractmethod
    def publish(self, counts: Counts, replace: bool) -> str | None:
        """Give staged bits their name in one step, and return the uid of the filter that it replaced.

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
