"""What a store does for the queue. It keeps values and marks, and knows no rule."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

from urlseen.frontier import keys
from urlseen.frontier.entries import Arrival
from urlseen_bloom.bits import Attachment

VERSION_BYTES = 8
"""A record's value starts with so many random bytes, which are new at each write."""

Purpose = Literal["fill", "instruct", "drain"]
"""A full store refuses only what fills it. A power cut may undo only what drains it."""


class Counts(NamedTuple):
    pending: int = 0
    claimed: int = 0
    scheduled: int = 0
    held: int = 0
    failed: int = 0
    done: int = 0
    log_bytes: int = 0

    @classmethod
    def added(cls, rows: Iterable[Sequence[int]]) -> "Counts":
        """A row may leave out the last counts."""
        return cls(*map(sum, itertools.zip_longest(*rows, fillvalue=0)))


class Span(NamedTuple):
    """The first `most` marks from `start` on and before `stop`."""

    start: bytes
    stop: bytes
    most: int
    host: str | None = None
    """Whose changes added them, if that is one host."""

    @classmethod
    def under(cls, prefix: bytes, most: int, host: str | None = None, after: bytes = b"") -> "Span":
        return cls(after + b"\0" if after else prefix, prefix + keys.END, most, host)


class Survey(NamedTuple):
    marks: list[list[bytes]]
    counts: Counts
    stamp: int
    """The highest that any write has given."""


class Reading(NamedTuple):
    now: float
    """By the store's clock, as are all stored times."""
    stamp: int
    policy: bytes | None
    values: list[bytes | None]
    survey: Survey | None


class Change:
    """All that a step does to one host. A store applies all of it or none."""

    __slots__ = ("added", "counts", "key", "name", "removed", "tickets", "values", "version", "visits")

    def __init__(self, name: str, version: bytes | None = None) -> None:
        self.name, self.key = name, b"h%b\0" % name.encode()
        self.version = version
        """What the record must still start with: empty if there must be none, and None for no condition."""
        self.clear()

    def clear(self) -> None:
        self.values: dict[bytes, bytes | None] = {}
        """None deletes one."""
        self.added: list[bytes] = []
        self.removed: list[bytes] = []
        self.counts: Sequence[int] = ()
        """What is to be added to `Counts`."""
        self.tickets: list[bytes] = []
        self.visits: list[bytes] = []


class Records(ABC):
    """Reading needs no lock, and one `get` shows each host as it stood at one moment."""

    partitions = 1

    @abstractmethod
    def stepping(self) -> AbstractContextManager[object]:
        """Surround a step, from its first read to its write."""

    def is_busy(self) -> bool:
        """Say whether a step would have to wait for another."""
        return False

    @abstractmethod
    def look(self, wanted: Sequence[bytes] = (), spans: Sequence[Span] | None = None) -> Reading:
        """Read in one trip what a step begins with. With `spans`, that includes a survey."""

    @abstractmethod
    def get(self, wanted: Sequence[bytes]) -> list[bytes | None]: ...

    @abstractmethod
    def marks(self, spans: Sequence[Span]) -> list[list[bytes]]: ...

    @abstractmethod
    def survey(self, spans: Sequence[Span] = ()) -> Survey: ...

    @abstractmethod
    def write(
        self, changes: Sequence[Change], stamp: int, purpose: Purpose, spans: Sequence[Span] | None = None
    ) -> tuple[set[str], Reading]:
        """Apply the changes whose versions and tickets still hold.

        Return the names of the others, and a look from after the write.
        """


class Inbox(ABC):
    """Where a store without a lock puts entries in the very script that sets their bits."""

    @abstractmethod
    def attachment(self, arrivals: Mapping[int, Arrival]) -> Attachment:
        """Give the arrivals tickets, and return what stores them."""

    @abstractmethod
    def untaken(self, arrivals: Sequence[Arrival]) -> list[Arrival]:
        """Return those that no host's record has taken yet."""

    @abstractmethod
    def leftovers(self) -> Iterator[list[Arrival]]:
        """Yield all that wait here. Each slice must be taken before the next is asked for."""

    def tidy(self) -> None:  # noqa: B027  # a single Redis keeps nothing that was taken
        """Free what has been taken for long enough."""
