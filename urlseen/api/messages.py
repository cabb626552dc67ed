"""A worker's requests and answers, and the errors, as the clients, the routes and the core all know them.

This module is a leaf: it imports nothing that needs a filter, so the clients run on any system.
"""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from urlseen.api import limits

# The errors are defined one package down, because the filter's bits raise them too.
from urlseen_bloom.errors import Conflict as Conflict
from urlseen_bloom.errors import DataLost as DataLost
from urlseen_bloom.errors import FilterFull as FilterFull
from urlseen_bloom.errors import InvalidInput as InvalidInput
from urlseen_bloom.errors import TooLarge as TooLarge
from urlseen_bloom.errors import Unavailable as Unavailable
from urlseen_bloom.errors import UnknownFilter as UnknownFilter
from urlseen_bloom.errors import UrlseenError as UrlseenError

Message = TypeVar("Message")

IDEMPOTENCY_KEY = "Idempotency-Key"
TRY = "Urlseen-Try"
"""A header: how often a request with an idempotency key has been sent, counted from 1."""

Count = Annotated[int, Meta(ge=1, le=limits.MAX_CLAIMS)]
Delay = Annotated[float, Meta(ge=0, le=limits.MAX_DELAY_SECONDS)]
Interval = Annotated[float, Meta(gt=0, le=limits.MAX_DELAY_SECONDS)]
Lease = Annotated[float, Meta(gt=0, le=limits.MAX_LEASE_SECONDS)]
Priority = Annotated[int, Meta(ge=-limits.MAX_PRIORITY, le=limits.MAX_PRIORITY)]
Tally = Annotated[int, Meta(ge=0, le=limits.MAX_BUDGET)]
Strings = Annotated[list[str], Meta(max_length=limits.MAX_BATCH)]
State = Literal["pending", "claimed", "scheduled", "held", "failed"]
Outcome = Annotated[str, Meta(max_length=limits.MAX_OUTCOME_CHARACTERS)]


def checked(kind: type[Message], **fields: Any) -> Message:
    """Return a request made of a caller's values, or raise an error that names the bad one."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"bad argument: {error}") from None


class Request(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    pass


class Problem(Struct):
    code: str
    message: str


class Failure(Struct):
    error: Problem


class ItemError(Struct):
    index: int
    code: str
    message: str


def message_of(error: Exception) -> str:
    # It may quote a user's text, which may hold a lone surrogate.
    return str(error).encode(errors="backslashreplace").decode()


# URLs


class Urls(Request):
    """One `url`, a batch of `urls`, or a batch of opaque `keys`."""

    url: str | None = None
    urls: list[str] | None = None
    keys: list[str | None] | None = None


class ToCheck(Urls):
    explain: bool = False


class History(Request):
    """What a listing said of an entry's past, for the entry that is made of it in another queue."""

    state: Literal["pending", "scheduled", "failed"] = "pending"
    attempts: Tally = 0
    error: Annotated[str, Meta(max_length=limits.MAX_ERROR_CHARACTERS)] | None = None
    visit: Annotated[int, Meta(ge=1, le=limits.MAX_BUDGET)] = 1
    interval_seconds: Delay | None = None
    misses: Tally = 0
    key_id: Annotated[str, Meta(pattern="^[0-9a-f]{16}$", max_length=16)] | None = None


class ToRecord(Urls):
    """The fields after `enqueue` need it to be true, which it is by default in an exchange."""

    enqueue: bool | None = None
    payload: Raw | UnsetType = UNSET
    payloads: list[Raw] | None = None
    priority: Priority | list[Priority] | None = None
    force: bool | list[bool] | None = None
    delay_seconds: Delay | list[Delay] | None = None
    host: str | None = None
    hosts: list[str | None] | None = None
    histories: list[History | None] | None = None


class QueuedUrl(Struct, frozen=True, omit_defaults=True):
    url: str
    host: str
    state: State
    attempts: int
    priority: int
    payload: Any
    error: str | None
    visit: int = 1
    due_seconds: float | None = None
    """How long until its delay, its schedule or its lease ends."""
    interval_seconds: float | None = None
    """Between its visits, if it has a schedule."""
    misses: int = 0
    """How many visits in a row have not found the page."""
    key_id: str | None = None
    """The start of its key's digest, if that key is not the URL's own."""


class Seen(Struct, gc=False):
    seen: bool | list[bool | None] | None
    """Null for an invalid or blocked URL."""
    errors: list[ItemError] | UnsetType = UNSET
    key: str | UnsetType = UNSET
    keys: list[str | None] | UnsetType = UNSET
    queued: QueuedUrl | list[QueuedUrl | None] | UnsetType = UNSET
    """With `explain`, if any of the URLs is on the queue."""
    blocked: bool | list[bool | None] | UnsetType = UNSET
    """With `explain`, if any of the URLs is blocked."""


class Forgotten(Struct):
    forgotten: bool | list[bool | None]
    errors: list[ItemError] | UnsetType = UNSET


# Claims


class ToClaim(Request):
    limit: Count = 20
    lease_seconds: Lease = 60
    wait_seconds: Annotated[float, Meta(ge=0, le=limits.MAX_WAIT_SECONDS)] = 0
    max_per_host: Count | None = None
    skip_hosts: Strings = []


class Claim(Struct, frozen=True):
    id: str
    url: str
    payload: Any
    attempt: int
    """Counted from 1, and afresh for each visit."""
    priority: int
    visit: int = 1
    host: str = ""


class Claims(Struct, frozen=True):
    claims: list[Claim]
    unfinished: int
    """Pending and claimed URLs, these included, but not held or scheduled ones. A job is over at 0."""
    next_due_seconds: float | None = None
    """How long until a host's slot or a URL comes due: 0 if more is ready now, None if nothing will."""


class ToFinish(Request):
    """A field takes one value, or one for each id. A null payload keeps the old one."""

    ids: Strings
    again_seconds: Delay | list[Delay | None] | None = None
    changed: bool | list[bool | None] | None = None
    payload: Raw | UnsetType = UNSET
    payloads: list[Raw] | None = None
    outcome: Outcome | list[Outcome | None] | None = None
    attempted: bool | list[bool] = True
    """False if the host was not called, as for a page that robots.txt forbids."""


class ToRelease(Request):
    ids: Strings
    delay_seconds: Delay = 0
    error: str | None = None
    attempted: bool = True
    fail: bool = False
    host_delay_seconds: Delay = 0
    payload: Raw | UnsetType = UNSET
    payloads: list[Raw] | None = None
    host_error: bool = False
    """The host was at fault, not the page."""
    again_seconds: Interval | None = None
    """If this ends the visit, the next comes after so long, as it does for a URL that has a schedule."""


class ToExtend(Request):
    ids: Strings
    lease_seconds: Lease = 60


class Done(Struct):
    done: int
    lost: list[str]


class Released(Struct):
    released: int
    lost: list[str]


class Extended(Struct):
    extended: int
    lost: list[str]


class ToExchange(Request):
    """Steps that are applied in this order. If one is refused, no later one is applied."""

    enqueue: ToRecord | None = None
    done: ToFinish | None = None
    release: ToRelease | None = None
    claim: ToClaim | None = None


class Exchanged(Struct, omit_defaults=True):
    enqueue: Seen | None = None
    done: Done | None = None
    release: Released | None = None
    claim: Claims | None = None
