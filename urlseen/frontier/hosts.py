"""What is kept about a host, which rules hold for it, and when it may be fetched."""

import math
from bisect import bisect_left, insort
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field, msgpack

from urlseen.api.operating import HostState
from urlseen.frontier.entries import DELAYED, PENDING, Entry
from urlseen.frontier.piles import UNREADABLE, Pile, damaged
from urlseen.frontier.storage import VERSION_BYTES

ERRORS_UNTIL_DOWN = 10
_LONGEST_BACKOFF_SECONDS = 3600
_USUAL_REVISIT_SECONDS = (3600.0, 30 * 86400.0)


class Rules(NamedTuple):
    """The settings that hold for a host, wherever they come from."""

    delay: float = 0.0
    slots: int | None = None
    budget: int | None = None
    paused: bool = False
    paused_until: float = 0.0
    revisit: Sequence[float] = _USUAL_REVISIT_SECONDS


NO_RULES = Rules()


class HostEdit(Struct):
    suggested: bool
    values: dict[str, Any]
    cleared: list[str]
    pause: float | None = None
    """Seconds from now at which a timed pause ends. 0 ends one."""


class HostSettings(Struct, array_like=True, omit_defaults=True, gc=False):
    own: dict[str, Any] = {}
    suggested: dict[str, Any] = {}
    paused_until: float = 0.0

    def under(self, defaults: "HostSettings") -> Rules:
        """An operator's value on the host itself holds. A suggestion holds if it asks for more care."""
        own = self.own
        operators, suggested = defaults.own | own, defaults.suggested | self.suggested
        if operators.get("delay_seconds"):
            operators.setdefault("max_claims", 1)
        values = suggested | operators
        for name in (suggested.keys() & operators.keys()) - own.keys():
            values[name] = _MORE_CAREFUL[name](suggested[name], operators[name])
        delay = values.get("delay_seconds", 0.0)
        return Rules(
            delay,
            values.get("max_claims", 1 if delay else None),
            values.get("budget"),
            values.get("paused", False),
            max(self.paused_until, defaults.paused_until),
            values.get("revisit_seconds", _USUAL_REVISIT_SECONDS),
        )

    def edit(self, edit: HostEdit, now: float) -> None:
        values = (self.suggested if edit.suggested else self.own) | edit.values
        values = {name: value for name, value in values.items() if name not in edit.cleared}
        if edit.suggested:
            self.suggested = values
        else:
            self.own = values
        if edit.pause is not None:
            until = now + edit.pause if edit.pause else 0.0
            self.paused_until = max(self.paused_until, until) if edit.suggested else until

    def take_care(self, values: dict[str, Any], paused_until: float) -> None:
        """Take on what was set for one host of this group, as suggestions, where it is more careful."""
        for name in values.keys() - {"budget"}:
            self.suggested[name] = _MORE_CAREFUL[name](values[name], self.suggested.get(name, values[name]))
        self.paused_until = max(self.paused_until, paused_until)

    def adopt(self, saved: "HostSettings") -> None:
        self.own, self.suggested = saved.own | self.own, saved.suggested | self.suggested
        self.paused_until = max(self.paused_until, saved.paused_until)

    def is_blank(self, now: float) -> bool:
        return not (self.own or self.suggested or self.paused_until > now)


_MORE_CAREFUL: dict[str, Any] = {
    "delay_seconds": max,
    "max_claims": min,
    "budget": min,
    "paused": max,
    "revisit_seconds": lambda one, other: list(map(max, one, other)),
}


class Trouble(Struct, array_like=True, gc=False):
    """A run of errors that were the host's fault, which only a success ends."""

    errors: int
    at: float
    suspect: int
    """The number of the entry if all errors came from one, negated once its visit has ended. Otherwise 0."""


class HostRecord(Struct, array_like=True, omit_defaults=True):
    """Every step rewrites the record, so most items at hand are stored beside it, as its hand."""

    piles: tuple[Pile, Pile, Pile, Pile] = field(default_factory=lambda: (Pile(), Pile(), Pile(), Pile()))
    recent: list[tuple[int, bytes]] = []
    """The items that are not in the stored hand yet, each with its pile."""
    marks: list[bytes] = []
    """Those that it has in the store, without its name."""
    turn: int = 0
    """The stamp at which it began to wait for its turn; 0 while it may not be fetched."""
    last_number: int = 0
    has_hand: bool = False
    gone: list[tuple[int, bytes]] = []
    """The ranks of the stored hand's items that have left it."""
    last_chunk: int = 0
    claims: dict[int, bytes] = {}
    """By number. Each is an entry behind the end of its lease and its `since`."""
    spent: int = 0
    """How many URLs were tried, which is what a budget counts."""
    done: int = 0
    held: int = 0
    rests: list[float] = []
    """When each resting slot is free again, in order."""
    settings: HostSettings | None = None
    delayed: int = 0
    delayed_untried: int = 0
    lapsed: int = 0
    """How many entries in its piles a late worker could still settle."""
    last_error: str = ""
    errors_ever: int = 0
    trouble: Trouble | None = None
    moved_in: dict[str, list[int]] = {}
    """The numbers of entries that it has taken from other hosts, until those have let go of them."""

    @property
    def waiting(self) -> int:
        """Pending, delayed and held entries."""
        return self.piles[0].count + self.piles[1].count + self.delayed

    def counts(self) -> tuple[int, int, int, int, int, int]:
        """Return how many are pending, claimed, scheduled, held, failed and done."""
        untried, tried, timed, parked = self.piles
        pending = untried.count + tried.count + self.delayed - self.held
        return pending, len(self.claims), timed.count - self.delayed, self.held, parked.count, self.done

    def has_budget(self, rules: Rules) -> bool:
        return rules.budget is None or self.spent < rules.budget

    def count_held(self, rules: Rules) -> int:
        if rules.paused or self.is_down(rules):
            return self.waiting
        return 0 if self.has_budget(rules) else self.piles[0].count + self.delayed_untried

    def holds(self, entry: Entry, rules: Rules) -> bool:
        is_stopped = rules.paused or self.is_down(rules) or not (entry.is_counted or self.has_budget(rules))
        return is_stopped and entry.state in (PENDING, DELAYED)

    def is_down(self, rules: Rules) -> bool:
        return self.trouble is not None and self._errors_to_blame(rules) >= ERRORS_UNTIL_DOWN

    def backs_off_until(self, rules: Rules) -> float:
        if not self.trouble:
            return 0.0
        doublings = min(self._errors_to_blame(rules) - 1, _LONGEST_BACKOFF_SECONDS.bit_length())
        return self.trouble.at + min(1 << doublings, _LONGEST_BACKOFF_SECONDS)

    def free_at(self, rules: Rules) -> float:
        """Return when it has a free slot: infinity if time alone will not bring one."""
        slots = 1 if self.trouble else rules.slots
        if rules.paused or (slots is not None and slots <= len(self.claims)):
            return math.inf
        if slots is None:
            return rules.paused_until
        unclaimed = slots - len(self.claims)
        rested = self.rests[-unclaimed] if unclaimed <= len(self.rests) else 0.0
        return max(rules.paused_until, self.backs_off_until(rules), rested)

    def state(self, rules: Rules, now: float) -> HostState:
        if rules.paused or rules.paused_until > now:
            return "paused"
        if self.trouble:
            return "down" if self.is_down(rules) else "backing_off"
        if not self.has_budget(rules):
            return "over_budget"
        return "resting" if self.free_at(rules) > now else "ready"

    def is_blank(self) -> bool:
        return not (
            self.done or self.spent or self.settings or self.rests or self.last_error or any(self.counts())
        )

    def _errors_to_blame(self, rules: Rules) -> int:
        """The errors of one URL count as one while the host has others, which will show whose fault it is."""
        assert self.trouble
        to_try = self.piles[1].count + len(self.claims) + self.piles[0].count * self.has_budget(rules)
        suspect = self.trouble.suspect
        return 1 if suspect and to_try > (suspect > 0) else self.trouble.errors


_decode_record = msgpack.Decoder(HostRecord).decode
_decode_hand = msgpack.Decoder(list[list[bytes]]).decode


def record_in(stored: bytes, hand: bytes | None) -> HostRecord:
    """Both values must have been read at one moment."""
    try:
        record = _decode_record(stored[VERSION_BYTES:])
        lists = _decode_hand(hand or b"") if record.has_hand else None
    except UNREADABLE as error:
        raise damaged(error) from None
    piles = record.piles
    if lists:
        for pile, items in zip(piles, lists, strict=True):
            pile.items = items
        for index, rank in record.gone:
            del piles[index].items[bisect_left(piles[index].items, rank)]
    for index, item in record.recent:
        insort(piles[index].items, item)
    return record


class SavedHost(Struct, array_like=True, omit_defaults=True):
    """What a snapshot keeps of a host, apart from its entries."""

    name: str
    settings: HostSettings | None = None
    done: int = 0
    spent: int = 0
    last_error: str = ""
    rests: list[float] = []
    trouble: Trouble | None = None
