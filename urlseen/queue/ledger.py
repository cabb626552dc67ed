"""The seam between the queue's rules and where entries and receipts are kept.

Hosts take turns. In a round every host with pending URLs is served once, the host with the highest
priority first, and gives its own highest. A host that was just served, or has just arrived, waits for
the next round, so neither one large host nor a stream of new ones can starve the others.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from urlseen.queue.entries import Entry, Offer
from urlseen.receipts import Receipt

LEASE_RAN_OUT = "the lease ran out"


class Demand(msgspec.Struct):
    limit: int
    lease_seconds: float
    max_per_host: int
    taken: dict[str, int]
    """How many each host has given to this answer. A host to skip starts at `max_per_host`."""
    token: str


class Outcome(msgspec.Struct):
    action: Literal["done", "extend", "release"]
    seconds: float = 0.0
    """Of the new lease, or of the delay."""
    error: str = ""
    attempted: bool = True
    fail: bool = False


class Totals(NamedTuple):
    pending: int = 0
    claimed: int = 0
    failed: int = 0
    oldest: float | None = None
    """When the oldest unfinished entry was queued."""


class Ledger(ABC):
    """Calls that take `max_attempts` first return or park the claims whose leases have run out."""

    shards = 1

    @abstractmethod
    def record(self, digests: bytes, receipt: Receipt | None, offer: Offer | None) -> bytes:
        """Add keys to the filter, but first store the receipt and the entries. Flag the new ones."""

    @abstractmethod
    def put(self, entries: Sequence[Entry]) -> None:
        """Store pending or failed entries, whatever the bits say."""

    @abstractmethod
    def claim(self, demand: Demand, max_attempts: int) -> tuple[list[tuple[str, Entry]], int]:
        """Return the claims, each with its id, and how many entries are unfinished."""

    @abstractmethod
    def settle(self, ids: Sequence[str], outcome: Outcome, max_attempts: int) -> list[bool]:
        """Apply an outcome to each claim that nobody has claimed since, and say which those were."""

    @abstractmethod
    def totals(self, max_attempts: int) -> Totals: ...

    @abstractmethod
    def scan(self, shard: int, after: int, count: int, failed_only: bool = False) -> list[Entry]:
        """Return a shard's next entries by number."""

    @abstractmethod
    def retry(self, shard: int, entries: Sequence[Entry]) -> None:
        """Make entries pending, with all their attempts ahead of them."""

    @abstractmethod
    def drop(self, shard: int, entries: Sequence[Entry]) -> None: ...

    @abstractmethod
    def check_health(self) -> None:
        """Raise `DataLost` if the bits have outlived entries."""

    @abstractmethod
    def recover(self) -> None:
        """Accept such a loss, and go on with the entries that are left."""

    @abstractmethod
    def tidy(self) -> None:
        """Free the room of expired receipts and finished entries."""

    @abstractmethod
    def close(self) -> None: ...
