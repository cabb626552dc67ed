"""The messages with which an operator sees and steers filters, their queues, their hosts and their logs."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from urlseen.api.messages import Count, Delay, Interval, Priority, QueuedUrl, Request, State, Strings, Tally

PageSize = Annotated[int, Meta(ge=1, le=1000)]
HostState = Literal["ready", "resting", "backing_off", "down", "paused", "over_budget"]
HostOrder = Literal["host", "pending", "claimed", "scheduled", "held", "failed", "done"]
Cause = Literal["refusing", "trap", "unreachable", "missing", "failing", "paused"]
"""In the order of their urgency."""


# The queue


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


class Suspect(Struct):
    host: str
    """`*.domain` for a trap over many subdomains."""
    waiting: int
    done: int
    failed: int
    paused: bool = False
    detail: str = ""


class Finding(Struct):
    cause: Cause
    hosts: list[Suspect]
    """Those with the most URLs waiting or failed."""
    more: int


class Attention(Struct):
    findings: list[Finding]


class Prefix(Struct):
    prefix: str
    count: int


class Summary(Struct):
    count: int
    prefixes: list[Prefix]
    """The commonest, as the URL rules spell them."""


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
    budget: Tally | UnsetType | None = UNSET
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
