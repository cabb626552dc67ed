"""Entries, which are URLs on the queue, and what a store must do with them.

Hosts take turns. In a round every host that may be fetched is served once, the host with the highest
priority first, and gives its own highest. A host that was just served, or has just arrived, waits for
the next round, so neither one large host nor a stream of new ones can starve the others.
"""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Literal, NamedTuple

from msgspec import Struct

from urlseen.api import limits
from urlseen_bloom.bits import Prelude
from urlseen_bloom.bloom import Reservation
from urlseen_bloom.kernel import DIGEST_BYTES

# Stored numbers. The first three states are one higher on a revisit, which no budget holds back.
PENDING, CLAIMED, DELAYED, SCHEDULED, FAILED = 0, 2, 4, 6, 7
REVISIT = 1
STATES = 8

LEASE_RAN_OUT = "the lease ran out"
SLICE = 1000
"""How many entries or hosts one step takes on, so that no step holds up other callers for long."""
_KEY_BYTES = 16
_CLAIM_ID = re.compile(r"([0-9]{1,15})\.([0-9a-f]{0,32})")


class Entry(Struct, array_like=True, gc=False):
    """Stored as this array in snapshots and in Redis, and as these columns in SQLite."""

    key: str
    """The first 32 hex digits of the URL's digest."""
    url: str
    host: str
    payload: str = ""
    """JSON, or empty. Stores keep it apart, and read it only when asked to."""
    priority: int = 0
    since: float = 0.0
    """When it came due. 0 marks one that is just arriving, whose `due` is still a number of seconds."""
    attempts: int = 0
    state: int = PENDING
    error: str = ""
    number: int = 0
    """Rises with each entry that the queue takes."""
    token: str = ""
    """Of the latest claim, until that is given back."""
    due: float = 0.0
    """When its lease, its delay or its schedule ends."""
    visit: int = 1
    interval: float = 0.0
    """Between its last visit and the next."""
    ticket: str = ""
    """Tells apart entries of one URL that are meant to be on the queue together."""
    size: int = 0
    """Of the payload, in bytes."""

    @property
    def is_claimed(self) -> bool:
        return CLAIMED <= self.state < DELAYED


class Settlement(Struct, gc=False):
    """What is to become of some entries. Each list has a value for each id, or is empty."""

    action: Literal["done", "extend", "release", "retry", "drop"]
    ids: Sequence[str]
    """`NUMBER.TOKEN` for a claim. An operator's `retry` and `drop` need no token."""
    seconds: float = 0.0
    """Of the new lease, or of the delay."""
    error: str = ""
    attempted: bool = True
    fail: bool = False
    pause: float = 0.0
    """Seconds for which the entries' hosts stop."""
    payloads: Sequence[str] = ()
    again: Sequence[float] = ()
    """Seconds until the next visit; negative for none."""
    factors: Sequence[float] = ()
    """What the last interval is multiplied by to give the next; 0 for none."""


class Want(Struct, gc=False):
    limit: int
    lease_seconds: float
    max_per_host: int
    skip_hosts: Sequence[str]
    token: str


class Outcome(Struct, array_like=True, gc=False):
    settled: list[list[bool]]
    """For each id of each settlement, whether it was applied."""
    claimed: list[list[Entry]]
    unfinished: int
    next_due_seconds: float | None = None


class Totals(Struct, array_like=True):
    now: float
    """By the store's clock, as are all stored times."""
    counts: list[int]
    held: int
    done: int
    oldest: float | None = None


class Place(NamedTuple):
    """Where a scan stands. Without a state it goes by number; in a state by host, priority and number."""

    state: int | None = None
    host: str = ""
    priority: int = 2**31
    number: int = 0


class Entries(ABC):
    """Calls that take `max_attempts` first bring in the leases, delays and schedules that have run out."""

    @abstractmethod
    def add(self, entries: Mapping[int, Entry], forced: Set[int], room: Reservation) -> Prelude | None:
        """Store entries, given by their places in a reservation, before the bits of that are set.

        A store without a lock returns those that are not forced as a prelude, so that of several
        callers only the one that sets the bits stores the entry.
        """

    def relay(self, entries: Iterable[Entry]) -> None:  # noqa: B027
        """Make entries that were stored with their bits claimable, where that takes a step of its own."""

    @abstractmethod
    def put(self, entries: Sequence[Entry]) -> None:
        """Store entries in any state, whatever the bits say."""

    @abstractmethod
    def exchange(
        self, settlements: Sequence[Settlement], wants: Sequence[Want], max_attempts: int
    ) -> Outcome:
        """Settle, then claim, in one step."""

    @abstractmethod
    def totals(self, max_attempts: int) -> Totals: ...

    @abstractmethod
    def scan(self, after: Place, one_host: bool, payloads: bool) -> tuple[list[Entry], bool]:
        """Return a slice of entries as they stood at one moment, and whether it is the last."""

    @abstractmethod
    def numbered(self, numbers: Sequence[int]) -> list[Entry]:
        """Return those of the entries that still exist, with their payloads."""

    @abstractmethod
    def find(self, keys: Sequence[str]) -> list[Entry]:
        """Return the entries that have any of these keys, without their payloads."""


def key_of(digests: bytes, index: int) -> str:
    return digests[index * DIGEST_BYTES : index * DIGEST_BYTES + _KEY_BYTES].hex()


def fitting(entries: Sequence[Entry]) -> list[Entry]:
    """Return as many of the first entries as one answer has room for, and at least one."""
    sizes = itertools.accumulate(len(entry.url) + entry.size for entry in entries)
    return list(entries[: max(sum(size <= limits.MAX_ANSWER_BYTES for size in sizes), 1)])


def parse_claim_id(id: str) -> tuple[int, str]:
    """Return an entry's number and a claim's token; a number that no entry has if the id is not ours."""
    match = _CLAIM_ID.fullmatch(id)
    return (int(match[1]), match[2]) if match else (0, "")


def unfinished(counts: Sequence[int], held: int) -> int:
    return sum(counts[:SCHEDULED]) - held


def pending(counts: Sequence[int], held: int) -> int:
    return unfinished(counts, held) - claimed(counts)


def claimed(counts: Sequence[int]) -> int:
    return counts[CLAIMED] + counts[CLAIMED + REVISIT]
