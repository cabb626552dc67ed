"""What is kept about a host, and when it may be fetched. `redis/hosts.lua` has the same rules for Redis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field

from urlseen.frontier.entries import CLAIMED, DELAYED, PENDING, REVISIT, STATES, Entry, claimed

_USUAL_REVISIT_SECONDS = (3600.0, 30 * 86400.0)


class Rules(NamedTuple):
    """The settings that hold for a host, wherever they come from."""

    delay: float = 0.0
    slots: int | None = None
    budget: int | None = None
    paused: bool = False
    paused_until: float = 0.0
    revisit: Sequence[float] = _USUAL_REVISIT_SECONDS

    def holds(self, entry: Entry, host: "HostRecord") -> bool:
        if entry.state in (PENDING, DELAYED):
            return self.paused or host.budget_left(self) <= 0
        return self.paused and entry.state in (PENDING + REVISIT, DELAYED + REVISIT)


_NO_RULES = Rules()


class HostEdit(Struct):
    name: str
    suggested: bool
    values: dict[str, Any]
    cleared: list[str]
    pause: float = -1.0
    """Seconds from now at which a timed pause ends; negative to leave it."""


class HostRecord(Struct, array_like=True, gc=False):
    """Stored as this array everywhere."""

    name: str
    counts: list[int] = field(default_factory=lambda: [0] * STATES)
    done: int = 0
    spent: int = 0
    """Finished first visits, which are what a budget counts."""
    held: int = 0
    last_error: str = ""
    rests: list[float] = []
    """When each resting slot is free again, in order."""
    paused_until: float = 0.0
    own: dict[str, Any] = {}
    suggested: dict[str, Any] = {}
    round: int = 0
    """In which it has its turn; 0 while it may not be fetched."""
    priority: int = 0
    number: int = 0
    """With `priority`, of its best pending entry; 0 if that must be looked up."""
    wake: float = 0.0
    """When it can have a turn again, if only time stands in the way."""

    def rules(self, defaults: "HostRecord") -> Rules:
        until = max(self.paused_until, defaults.paused_until)
        values = defaults.suggested | defaults.own | self.suggested | self.own
        if not values and not until:
            return _NO_RULES
        delay = values.get("delay_seconds", 0.0)
        if "delay_seconds" not in self.own:  # A crawler may ask for more care than the operator, not less.
            delay = max(delay, defaults.own.get("delay_seconds", 0.0))
        return Rules(
            delay,
            values.get("max_claims", 1 if delay else None),
            values.get("budget"),
            values.get("paused", False),
            until,
            values.get("revisit_seconds", _USUAL_REVISIT_SECONDS),
        )

    def budget_left(self, rules: Rules) -> float:
        return math.inf if rules.budget is None else rules.budget - self.spent - self.counts[CLAIMED]

    def free_slots(self, rules: Rules, now: float) -> float:
        if rules.paused or rules.paused_until > now:
            return 0
        if rules.slots is None:
            return math.inf
        return rules.slots - claimed(self.counts) - sum(end > now for end in self.rests)

    def free_at(self, rules: Rules) -> float | None:
        """Return when it has a free slot, or None if time alone will not bring one."""
        if rules.paused:
            return None
        if rules.slots is None:
            return rules.paused_until
        if (unclaimed := rules.slots - claimed(self.counts)) <= 0:
            return None
        return max(rules.paused_until, self.rests[-unclaimed] if unclaimed <= len(self.rests) else 0.0)

    def rest(self, rules: Rules, start: float) -> None:
        if rules.delay:
            self.rests = sorted([*self.rests, start + rules.delay])

    def place(self, rules: Rules, now: float, next_round: int) -> None:
        """Work out what it holds back, and whether it has a turn, sleeps until a time, or neither."""
        counts = self.counts
        if rules is _NO_RULES and not self.rests:  # What the rest comes to for most hosts.
            self.held, self.wake = 0, 0.0
            self.round = (self.round or next_round) if counts[PENDING] or counts[PENDING + REVISIT] else 0
            return
        if self.rests:  # A delay that was shortened holds at once.
            self.rests = [min(end, now + rules.delay) for end in self.rests if end > now and rules.delay]
        has_budget = self.budget_left(rules) > 0
        self.held = 0 if has_budget and not rules.paused else counts[PENDING] + counts[DELAYED]
        if rules.paused:
            self.held += counts[PENDING + REVISIT] + counts[DELAYED + REVISIT]
        has_work = counts[PENDING + REVISIT] or (has_budget and counts[PENDING])
        free_at = self.free_at(rules) if has_work else None
        if free_at is not None and free_at <= now:
            self.round, self.wake = self.round or next_round, 0.0
        else:
            self.round, self.wake = 0, free_at or 0.0

    def edit(self, edit: HostEdit, now: float) -> None:
        values = (self.suggested if edit.suggested else self.own) | edit.values
        values = {name: value for name, value in values.items() if name not in edit.cleared}
        if edit.suggested:
            self.suggested = values
        else:
            self.own = values
        if edit.pause >= 0:
            until = now + edit.pause if edit.pause else 0.0
            self.paused_until = max(self.paused_until, until) if edit.suggested else until

    def take_over(self, saved: "HostRecord") -> None:
        """Adopt what a snapshot knows of this host. The counts follow from its entries."""
        self.done, self.spent = max(self.done, saved.done), max(self.spent, saved.spent)
        self.paused_until = max(self.paused_until, saved.paused_until)
        self.last_error, self.rests = saved.last_error or self.last_error, saved.rests or self.rests
        self.own, self.suggested = saved.own | self.own, saved.suggested | self.suggested

    def is_blank(self, now: float) -> bool:
        has_settings = self.own or self.suggested or self.paused_until > now
        return not (self.done or any(self.counts) or self.rests or self.last_error or has_settings)


class Hosts(ABC):
    @abstractmethod
    def get(self, names: Sequence[str]) -> list[HostRecord]:
        """Return a record for each name, blank if nothing is known of it."""

    @abstractmethod
    def scan(self, after: str | None) -> list[HostRecord]:
        """Return the next slice by name."""

    @abstractmethod
    def edit(self, edits: Sequence[HostEdit]) -> bool:
        """Change settings, and say whether other hosts are left to be reviewed.

        New defaults touch every host. Each call here, and each claim, reviews one more slice of them.
        """

    @abstractmethod
    def put(self, records: Sequence[HostRecord]) -> None:
        """Let each host take over a saved record."""
