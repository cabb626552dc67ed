"""Requests, answers and errors, as the clients, the routes and the core all know them.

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
PageSize = Annotated[int, Meta(ge=1, le=1000)]
Strings = Annotated[list[str], Meta(max_length=limits.MAX_BATCH)]
State = Literal["pending", "claimed", "scheduled", "held", "failed"]
HostState = Literal["ready", "resting", "backing_off", "down", "paused", "over_budget"]
Outcome = Annotated[str, Meta(max_length=limits.MAX_OUTCOME_CHARACTERS)]
HostOrder = Literal["host", "pending", "claimed", "scheduled", "held", "failed", "done"]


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


# The operator's view of the queue


class Selection(Request):
    state: State | None = None
    host: str | None = None
    prefix: str | None = None
    pattern: str | None = None


class ToList(Selection):
    limit: PageSize = 100
    after: str | None = None


class ToRetry(Selection):
    urls: Strings | None = None
    priority: Priority | None = None


class ToDrop(Selection):
    urls: Strings | None = None
    block: bool = False


class QueuePage(Struct):
    entries: list[QueuedUrl]
    next: str | None


class Retried(Struct):
    retried: int


class Dropped(Struct):
    dropped: int


class Block(Struct, frozen=True, forbid_unknown_fields=True):
    """Keeps the URLs that match all that it gives off the queue."""

    host: str | None = None
    prefix: str | None = None
    pattern: str | None = None


class Blocks(Struct):
    blocks: list[Block]


class Lifted(Struct):
    lifted: int


# The log


class ToReadLog(Request):
    after: str | None = None
    limit: PageSize = 100
    host: str | None = None
    url: str | None = None
    outcome: str | None = None
    """A prefix, such as `4` or `failed`."""
    latest: bool = False
    """Give the newest visits, and not the oldest."""


class Visit(Struct, frozen=True):
    time: float
    url: str
    host: str
    outcome: str
    attempts: int
    visit: int


class LogPage(Struct):
    visits: list[Visit]
    next: str
    more: bool
    """Whether the log goes on already. If not, `next` leads to the visits that are yet to come."""
    missed: bool
    """Whether visits between `after` and these have been deleted."""


# Hosts


class HostChange(Request):
    """A field that is left out stays as it is, and null clears one."""

    delay_seconds: Delay | UnsetType | None = UNSET
    max_claims: Count | UnsetType | None = UNSET
    budget: Annotated[int, Meta(ge=0, le=limits.MAX_BUDGET)] | UnsetType | None = UNSET
    paused: bool | Delay | UnsetType | None = UNSET
    revisit_seconds: tuple[Interval, Interval] | UnsetType | None = UNSET
    suggested: bool = False
    """The values come from a crawler, and yield to those that an operator has set."""


class Host(Struct, frozen=True):
    """The settings that hold for a host, wherever they come from, and its counts."""

    host: str
    delay_seconds: float
    max_claims: int | None
    budget: int | None
    paused: bool | float
    """True until further notice, or the seconds that are left of a pause."""
    revisit_seconds: tuple[float, float]
    own: list[str]
    """Which of the settings an operator has set on this host itself."""
    pending: int
    claimed: int
    scheduled: int
    held: int
    failed: int
    done: int
    last_error: str | None
    next_claim_seconds: float | None
    """How long until it has a free slot. None while it is paused for good or every slot is claimed."""
    state: HostState = "ready"
    reason: str | None = None
    """Why it is not ready, in words."""


class ToListHosts(Request):
    sort: HostOrder = "host"
    """By name, or by a count with the largest first."""
    search: str = ""
    """Only hosts whose names contain this."""
    state: HostState | None = None
    limit: PageSize = 100
    after: str | None = None


class HostPage(Struct):
    hosts: list[Host]
    next: str | None


# Filters


class SettingValues(Struct, frozen=True):
    """A filter's settings, without the rules that `Settings` adds, which need the core."""

    capacity: Annotated[int, Meta(ge=1, le=10**12)] = 10_000_000
    error_rate: Annotated[float, Meta(ge=1e-15, le=0.5)] = 1e-6
    hash: Literal["md5-sha1", "murmur3"] = "md5-sha1"
    grow: bool = True
    rules: Literal["standard", "aggressive", "none"] = "standard"
    drop_params: tuple[str, ...] = ()
    expire_after: Annotated[float, Meta(ge=1, le=100 * 365 * 86400)] | None = None
    removable: bool = False
    max_attempts: Annotated[int, Meta(ge=1, le=1000)] = 5
    log_bytes: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    """None stands for the store's default. This and `max_attempts` may change."""
    group_by: Literal["host", "domain"] = "host"


class WantedSettings(Struct, forbid_unknown_fields=True):
    """What is left out is the stored value or, for a new filter, that of the server's flags."""

    capacity: int | float | None = None
    error_rate: float | None = None
    hash: str | None = None
    grow: bool | None = None
    rules: str | None = None
    drop_params: str | list[str] | None = None
    expire_after: str | float | None = None
    removable: bool | None = None
    max_attempts: int | None = None
    log_bytes: int | float | None = None
    group_by: str | None = None
    rules_from: Annotated[list[str], Meta(max_length=10)] = []
    """Filters whose host settings, groups and blocks a new one starts with.

    The first that has a value wins.
    """


class Nothing(Struct, forbid_unknown_fields=True):
    pass


class QueueStats(Struct, frozen=True):
    pending: int
    claimed: int
    failed: int
    oldest_seconds: float | None
    """How long ago the oldest URL that is pending or claimed came due."""
    scheduled: int = 0
    held: int = 0
    done: int = 0
    done_per_second: float = 0.0
    """Over the last few minutes."""
    seconds_left: float | None = None
    """What the pending and claimed URLs would take at that rate. None if nothing is being done."""


class Stats(SettingValues, frozen=True, kw_only=True):
    name: str
    store: str
    count: int
    fill: float
    """`count` over what the filter holds without growing. A filter that may grow does so at 1."""
    estimated_error_rate: float
    size_bytes: int
    layers: int
    kernel: str
    queue: QueueStats
    last_sync: float | None
    """Unix times."""
    last_snapshot: float | None
    pages: int = 0
    records: int = 0
    created: float | None = None


class Broken(Struct):
    name: str
    code: str
    message: str


class Filters(Struct):
    filters: list[Stats]
    broken: list[Broken]


class Deleted(Struct):
    deleted: str
