"""What every store offers: filters by name, each made unseen and then published in one step."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple

from urlseen.api.operating import Block
from urlseen.frontier.entries import Arrival
from urlseen.frontier.hosts import SavedHost
from urlseen.frontier.storage import Inbox, Records
from urlseen.stores.receipts import Receipts
from urlseen_bloom.bits import Bits
from urlseen_bloom.bloom import Bloom
from urlseen_bloom.errors import Conflict, InvalidInput, UnknownFilter
from urlseen_bloom.lock import Lock, NoLock
from urlseen_bloom.manifest import Manifest

if TYPE_CHECKING:
    from urlseen.stores.index.base import Index

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
INDEX_KINDS = ("pages", "records")


class Saved(NamedTuple):
    blocks: Sequence[Block] = ()
    hosts: Sequence[SavedHost] = ()
    arrivals: Sequence[Arrival] = ()


class OldQueue(ABC):
    """What is left to move of a queue in an earlier format."""

    @abstractmethod
    def left(self) -> int:
        """Return about how many entries."""

    @abstractmethod
    def move_some(self, take: Callable[[Saved], None]) -> bool:
        """Pass a slice on, to `take` or to the inbox, and say whether more is left.

        No entry is moved twice.
        """


class FilterData(ABC):
    """All that is stored under one filter's name."""

    seen: Bloom
    receipts: Receipts
    records: Records
    inbox: Inbox | None = None
    usual_log_bytes = 64 * 10**6
    enqueues_wait_long = False
    """Whether an enqueue may take a second, for which other requests should not stand behind it."""
    fails_as_one = True
    """Whether a receipt cannot outlive entries that were stored before it. On a Cluster it can."""

    def __init__(self, bits: Bits) -> None:
        self.seen = Bloom(bits)
        self._indexes: dict[str, Index] = {}

    def index(self, kind: str) -> "Index":
        if kind not in self._indexes:
            self._indexes.setdefault(kind, self._open_index(kind))
        return self._indexes[kind]

    def try_lock(self, receipt_sizes: Sequence[int]) -> bool:
        """Take the lock of the bits, if recording with receipts of so many URLs then waits for nothing."""
        return False

    def let_others_in(self) -> None:  # noqa: B027  # Redis has no lock
        """Pause between the slices of a long task."""

    def check_health(self) -> None:
        self.seen.bits.check_health()
        self.check_queue()

    def close_sidecars(self) -> None:
        while self._indexes:
            self._indexes.popitem()[1].close()

    def close(self) -> None:
        self.close_sidecars()
        self.seen.bits.close()

    @abstractmethod
    def recording(self, enqueues: bool) -> AbstractContextManager[object]:
        """Surround a change of the bits. It ends once the entries are as safe as the store can make them."""

    @abstractmethod
    def check_queue(self) -> None:
        """Raise if the queue is missing or older than the bits."""

    @abstractmethod
    def old_queue(self) -> OldQueue | None:
        """Return the queue of an earlier version, if one is yet to be moved over."""

    @abstractmethod
    def recover(self) -> None:
        """Accept the queue as it is, whatever it has lost."""

    @abstractmethod
    def tidy(self) -> bool:
        """Free a slice of what is no longer needed, and say whether more is left."""

    @abstractmethod
    def _open_index(self, kind: str) -> "Index": ...


class Store(ABC):
    shown: str
    """The address, without any password."""
    shares_its_data = False
    """Whether all who open a filter get the same object, so that closing it erases it."""

    def open(self, name: str) -> FilterData:
        try:
            return self._open(check_name(name))
        except FileNotFoundError:
            raise self._unknown(name) from None

    @contextlib.contextmanager
    def creating(
        self, name: str, manifest: Manifest, replace: bool = False
    ) -> Iterator[tuple[FilterData, dict[int, int]]]:
        """Yield a filter and its counts to fill. It takes the name only if the block succeeds."""
        if not replace and check_name(name) in self.names():
            raise self._taken(name)
        counts: dict[int, int] = {}
        data = replaced = None
        try:
            data = self._stage(check_name(name), manifest)
            yield data, counts
            replaced = self._publish(name, data, counts, replace)
        except BaseException as error:
            if data:
                data.close()
            self._purge(name, manifest.uid)
            if isinstance(error, FileExistsError) and data:
                raise self._taken(name) from None
            raise
        if replaced:
            self._purge(name, replaced)

    def delete(self, name: str) -> None:
        if check_name(name) not in self.names():
            raise self._unknown(name)
        if uid := self._unpublish(name):
            self._purge(name, uid)

    def mark_deleted(self, name: str) -> None:  # noqa: B027  # most stores keep no such mark
        """Let the other servers know that a filter which the store has lost is given up."""

    def remains(self, name: str) -> str | None:
        """Return the uid of a queue whose filter has vanished without being deleted."""
        return None

    def turn(self, name: str) -> Lock:
        """Return a lock for commands that print URLs before they record them. No other writer takes it."""
        return NoLock()

    def warnings(self) -> list[str]:
        """Return the ways in which this store, as it is set up, may lose data."""
        return []

    def close(self) -> None:  # noqa: B027  # most stores hold nothing
        """Close connections."""

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def _open(self, name: str) -> FilterData:
        """Raises `FileNotFoundError`."""

    @abstractmethod
    def _stage(self, name: str, manifest: Manifest) -> FilterData: ...

    @abstractmethod
    def _publish(self, name: str, data: FilterData, counts: dict[int, int], replace: bool) -> str | None:
        """Return the uid of the filter that was replaced. Raises `FileExistsError`."""

    @abstractmethod
    def _unpublish(self, name: str) -> str | None:
        """Free the name, and return the uid that had it."""

    @abstractmethod
    def _purge(self, name: str, uid: str) -> None:
        """Delete what is stored under a uid, unless that filter has the name after all."""

    def _unknown(self, name: str) -> UnknownFilter:
        return UnknownFilter(
            f"there is no filter {name!r} in {self.shown}; check the name, "
            f"or create it with PUT /filters/{name}"
        )

    def _taken(self, name: str) -> Conflict:
        return Conflict(
            f"{self.shown} has a filter {name!r} already; choose another name or store, or pass --replace",
            code="filter_exists",
        )


def check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(
            f"{name[:80]!r} is not a filter name: use 1 to 64 letters, digits and . _ -, "
            "starting with a letter or digit",
            code="invalid_name",
        )
    return name
