"""Entries, which are URLs on the queue, and what callers ask to be done with them."""

import enum
from collections.abc import Sequence, Set
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from urlseen_bloom.kernel import DIGEST_BYTES

SLICE = 1000
"""How many entries or hosts one step takes on, so that no step holds up other callers for long."""
SLICE_BYTES = 4 * 1024 * 1024
KEY_BYTES = 8


class State(enum.IntEnum):
    """The numbers are stored. docs/queue.md draws how an entry moves between them."""

    PENDING = 0
    CLAIMED = 1
    DELAYED = 2
    SCHEDULED = 3
    FAILED = 4


PENDING, CLAIMED, DELAYED, SCHEDULED, FAILED = State


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    """Stored as this array. The fields that most entries leave at their defaults come last."""

    key: bytes
    """The start of the URL's digest."""
    url: str
    payload: str = ""
    """JSON, or empty."""
    priority: int = 0
    since: float = 0.0
    """When it came due, or will. It is 0 while the entry is arriving."""
    number: int = 0
    """Rises with each entry that the queue takes, and names it within its host."""
    state: State = PENDING
    attempts: int = 0
    is_counted: bool = False
    """Whether it has been tried. It has then used its share of the budget, and no budget holds it."""
    token: str = ""
    """Of the latest claim, until that is settled."""
    due: float = 0.0
    """When its lease ends. While it is arriving, the seconds of its delay."""
    errors_before: int = 0
    """How many errors its host had had in all when it was claimed."""
    error: str = ""
    visit: int = 1
    interval: float = 0.0
    """The seconds between its visits, or 0 if it has no schedule."""
    misses: int = 0
    """How many visits in a row have not found the page."""
    size_apart: int = 0
    """The length of a payload that is too large to be stored in the entry."""
    has_twin: bool = False
    """Its URL was forced during its claim. The schedule has passed to the entry that was made then."""

    def unclaimed(self, payload: str) -> "Entry":
        """Return a copy for another record, with its whole payload.

        A claim is given back, with its attempt.
        """
        copy = replace(self, payload=payload, size_apart=0, number=0, token="", errors_before=0)
        if self.state is CLAIMED:
            copy.state, copy.attempts, copy.due = PENDING, self.attempts - 1, 0.0
        return copy


class Arrival(Struct, array_like=True, omit_defaults=True, gc=False):
    """An entry on its way to its host's record."""

    host: str
    entry: Entry
    ticket: bytes = b""
    """Lets the store take it once only."""
    is_forced: bool = False
    """An entry of the same URL is to be moved instead, if there is one."""
    is_named: bool = False
    """Its host may not follow from its URL."""


class Settlement(Struct, gc=False):
    """What is to become of some entries. Each list has a value for each id, or is empty."""

    action: Literal["done", "extend", "release", "retry", "drop"]
    ids: Sequence[str]
    seconds: float = 0.0
    """Of the new lease, or of the delay."""
    error: str = ""
    fail: bool = False
    host_error: bool = False
    pause: float = 0.0
    """Seconds for which the entries' hosts stop."""
    priority: int | None = None
    attempted: Sequence[bool] = ()
    payloads: Sequence[str] = ()
    outcomes: Sequence[str | None] = ()
    again: Sequence[float | None] = ()
    """Seconds until the next visit."""
    changed: Sequence[bool | None] = ()


class Order(Struct, gc=False):
    """One id of a settlement, and what came of it."""

    host: str
    number: int
    token: str | None
    """None from an operator, who needs no claim."""
    settlement: Settlement
    index: int = 0
    is_applied: bool = False
    may_be_in_chunk: bool = False


class Want(Struct, gc=False):
    """The terms of a claim."""

    limit: int
    lease_seconds: float
    max_per_host: int
    skip_hosts: Set[str]
    token: str
    void_tokens: Sequence[str] = ()
    """Those of this request's earlier tries, whose answers did not arrive."""


def key_of(digests: bytes, index: int) -> bytes:
    return digests[index * DIGEST_BYTES : index * DIGEST_BYTES + KEY_BYTES]


def size_of(entry: Entry) -> int:
    return len(entry.url) + (entry.size_apart or len(entry.payload))
