"""One host during a step: entries enter and leave its piles and claims, and then it is placed anew."""

import math
import operator
import struct
from bisect import bisect_left, insort
from collections.abc import Set

from urlseen.api import limits
from urlseen.frontier import keys, piles
from urlseen.frontier.entries import CLAIMED, DELAYED, FAILED, PENDING, Arrival, Entry, State
from urlseen.frontier.hosts import NO_RULES, HostRecord, HostSettings, Rules, SavedHost
from urlseen.frontier.piles import (
    NUMBER,
    PARKED,
    PRIORITY,
    RANK,
    SINCE,
    TIMED,
    TOP_PRIORITY,
    TRIED,
    UNTRIED,
    encode,
    entry_in,
)
from urlseen.frontier.policy import Groups, Policy
from urlseen.frontier.storage import Change

_LARGEST_PAYLOAD_WITHIN = 1024
# A record is read and written whole, so its claims are bounded too.
_CLAIMS_NOT_WEIGHED, _MOST_CLAIM_BYTES = 200, limits.MAX_ANSWER_BYTES
_LEASE = struct.Struct(">Idd")
"""As long as a rank: nothing, when the lease ends, and `since`."""
_LEASE_END, _LEASE_SINCE = SINCE, NUMBER
_PROBE_CHOICES = 16
_MOST_RECENT, _MOST_GONE, _LARGEST_RECENT_BYTES = 6, 12, 2000


class Moment:
    """What all hosts of one step have in common."""

    def __init__(
        self, now: float, stamp: int, policy: Policy, groups: Groups, max_attempts: int, keeps_log: bool
    ) -> None:
        self.now, self.policy, self.groups = now, policy, groups
        self.time = keys.TIME.pack(now)
        self.max_attempts, self.keeps_log = max_attempts, keeps_log
        self.stamp = max(stamp, int(now * 1e6))
        """Microseconds, but never less than the last. Numbers and turns are taken from it."""
        self.is_taped = any(until > now for until in policy.tapes.values())
        self._usual_rules = (
            NO_RULES if policy.defaults.is_blank(now) else HostSettings().under(policy.defaults)
        )

    def rules_of(self, record: HostRecord) -> Rules:
        return record.settings.under(self.policy.defaults) if record.settings else self._usual_rules


class OpenHost(Change):
    """It is kept from one step to the next, for as long as the store has its version."""

    __slots__ = (
        "_before", "_claim_bytes", "_is_placed", "_rewrites_hand", "hand_bytes",
        "is_moving", "is_touched", "moment", "record", "rules",
    )  # fmt: skip

    def __init__(self, name: str, record: HostRecord, version: bytes) -> None:
        Change.__init__(self, name, version)
        self.record, self._before, self.hand_bytes = record, record.counts(), 0

    def join(self, moment: Moment) -> "OpenHost":
        record, name = self.record, self.name
        self.moment, self.rules = moment, moment.rules_of(record)
        self.is_touched = self._rewrites_hand = False
        self._is_placed, self._claim_bytes = True, 0
        self.is_moving = (moment.groups.any or name[:1] == "*") and moment.groups.home_of(name) != name
        """Its entries belong to another host now, so none is claimed here."""
        if record.rests or record.trouble:
            self.trim_waits()
        return self

    def touch(self, has_new_hand: bool = False) -> None:
        """Have it placed anew and written."""
        self.is_touched, self._is_placed = True, False
        self._rewrites_hand |= has_new_hand

    # Entries

    def add(self, entry: Entry) -> None:
        """Take a new entry, or a saved one in any state but claimed."""
        record, moment = self.record, self.moment
        moment.stamp = record.last_number = entry.number = max(record.last_number, moment.stamp) + 1
        if not entry.since:
            entry.since = moment.now + entry.due
            if entry.due:
                entry.state, entry.due = DELAYED if entry.state is PENDING else entry.state, 0.0
        if moment.is_taped:
            self.tape(entry)
        if len(entry.payload) > _LARGEST_PAYLOAD_WITHIN:
            self.set_payload(entry, entry.payload)
        self.put(entry, entry.state)

    def tape(self, entry: Entry) -> None:
        """Keep a copy of an arrival for the snapshots that are under way."""
        self.values[keys.numbered(keys.TAPED, self.name, entry.number)] = encode(Arrival(self.name, entry))
        self.added.append(keys.TAPED + keys.NUMBER.pack(entry.number) + self.name.encode())

    def put(self, entry: Entry, state: State) -> None:
        """Give an entry that is in no pile, and not claimed, its place."""
        record, entry.state = self.record, state
        if state is PENDING:
            index, below_top = int(entry.is_counted), TOP_PRIORITY - entry.priority
        else:
            index, below_top = PARKED if state is FAILED else TIMED, 0
        pile, item = record.piles[index], RANK.pack(below_top, entry.since, entry.number) + encode(entry)
        # Most arrivals stand behind others of a host that waits for its turn, and change none of its marks.
        if not (
            state is PENDING
            and record.turn
            and pile.count
            and item > pile.best()
            and entry.since >= self.moment.now
        ):
            self._is_placed = False
        insort(pile.items, item)
        record.recent.append((index, item))
        pile.count += 1
        self.is_touched = True
        if len(item) > _LARGEST_RECENT_BYTES:
            self._rewrites_hand = True
        if entry.token or state is DELAYED:
            self._count(entry, 1)

    def take(self, pile: int, item: bytes) -> Entry:
        """Take an item that is at hand out of its pile."""
        source, entry = self.record.piles[pile], entry_in(item)
        del source.items[bisect_left(source.items, item)]
        source.count -= 1
        self.touch()
        record = self.record
        if self._rewrites_hand or len(record.recent) > _MOST_RECENT:
            self._rewrites_hand = True
        elif (pile, item) in record.recent:
            record.recent.remove((pile, item))
        else:
            record.gone.append((pile, item[: RANK.size]))
        if entry.token or entry.state is DELAYED:
            self._count(entry, -1)
        return entry

    def at_hand(self, numbers: Set[int]) -> dict[int, tuple[int, bytes]]:
        """Return the pile and the item of each of these entries that is at hand."""
        wanted = {keys.NUMBER.pack(number): number for number in numbers}
        return {
            wanted[item[NUMBER]]: (index, item)
            for index, pile in enumerate(self.record.piles)
            for item in pile.items
            if item[NUMBER] in wanted
        }

    def set_payload(self, entry: Entry, payload: str) -> None:
        key = keys.numbered(keys.PAYLOAD, self.name, entry.number)
        if len(payload) > _LARGEST_PAYLOAD_WITHIN:
            self.values[key], entry.payload, entry.size_apart = payload.encode(), "", len(payload)
        else:
            self.discard(entry)
            entry.payload, entry.size_apart = payload, 0

    def discard(self, entry: Entry) -> None:
        """Delete what is stored apart from an entry."""
        if entry.size_apart:
            self.values[keys.numbered(keys.PAYLOAD, self.name, entry.number)] = None

    # Claims

    def pile_to_serve(self) -> int | None:
        """Return the pile that has its best entry, of those that its budget lets out."""
        record = self.record
        if not record.piles[TRIED].count and self.rules.budget is None:
            return UNTRIED if record.piles[UNTRIED].items or record.piles[UNTRIED].floor else None
        tried = record.piles[TRIED].best()
        untried = record.piles[UNTRIED].best() if record.has_budget(self.rules) else b""
        if untried and not (tried and tried < untried):
            return UNTRIED
        return TRIED if tried else None

    def ready_mark(self) -> bytes:
        """Return its mark without its name if it may be fetched now, and otherwise nothing."""
        record, pile = self.record, self.pile_to_serve()
        if pile is None or self.free_at() > self.moment.now:
            record.turn = 0
            return b""
        if not record.turn:
            self.moment.stamp = record.turn = self.moment.stamp + 1
        return keys.READY + record.piles[pile].best()[PRIORITY] + keys.NUMBER.pack(record.turn)

    def free_at(self) -> float:
        record = self.record
        if len(record.claims) > _CLAIMS_NOT_WEIGHED:
            self._claim_bytes = self._claim_bytes or sum(map(len, record.claims.values()))
        if self.is_moving or self._claim_bytes > _MOST_CLAIM_BYTES:
            return math.inf
        return 0.0 if self.rules is NO_RULES and not record.trouble else record.free_at(self.rules)

    def next_to_claim(self, pile: int) -> tuple[int, bytes]:
        """Return the best item of a pile.

        A host in trouble offers a URL that is less likely to be at fault.
        """
        record = self.record
        if not (trouble := record.trouble):
            return pile, record.piles[pile].items[0]
        open_piles = (UNTRIED, TRIED) if record.has_budget(self.rules) else (TRIED,)
        choices = [
            (x, item, entry_in(item)) for x in open_piles for item in record.piles[x].items[:_PROBE_CHOICES]
        ]
        suspect = abs(trouble.suspect)
        ranked = (
            (x.number == suspect, x.errors_before, bool(x.error), item, pile) for pile, item, x in choices
        )
        *_, item, pile = min(ranked)
        return pile, item

    def claim(self, entry: Entry, token: str, lease_seconds: float) -> None:
        record = self.record
        record.spent += not entry.is_counted
        record.turn, entry.is_counted, entry.errors_before = 0, True, record.errors_ever
        entry.attempts, entry.token = entry.attempts + 1, token
        self.lease_until(entry, self.moment.now + lease_seconds)

    def lease_until(self, entry: Entry, end: float) -> None:
        entry.state, entry.due = CLAIMED, end
        self.touch()
        item = self.record.claims[entry.number] = _LEASE.pack(0, entry.due, entry.since) + encode(entry)
        if self._claim_bytes:
            self._claim_bytes += len(item)

    def drop_lease(self, number: int) -> None:
        self.touch()
        self._claim_bytes = 0
        del self.record.claims[number]

    def lapsed_claims(self) -> list[Entry]:
        claims, now = self.record.claims.values(), self.moment.time
        return list(map(entry_in, sorted(item for item in claims if item[_LEASE_END] <= now)))

    def rest(self, start: float) -> None:
        if self.rules.delay:
            insort(self.record.rests, start + self.rules.delay)

    def trim_waits(self) -> None:
        """No wait is longer than its rule, though that was shortened or the clock was set back."""
        record, now, delay = self.record, self.moment.now, self.rules.delay
        record.rests = [min(end, now + delay) for end in record.rests if end > now and delay]
        if record.trouble:
            record.trouble.at = min(record.trouble.at, now)

    def log(self, entry: Entry, outcome: str) -> None:
        if self.moment.keeps_log:
            visit = (int(self.moment.now * 1000), entry.url, self.name, outcome, entry.attempts, entry.visit)
            self.visits.append(encode(visit))

    # Settings

    def settings(self) -> HostSettings:
        """Return them to be changed. Call `apply_settings` afterwards."""
        self.record.settings = self.record.settings or HostSettings()
        return self.record.settings

    def apply_settings(self) -> None:
        self.rules = self.moment.rules_of(self.record)
        self.touch()
        self.trim_waits()

    def adopt(self, saved: SavedHost) -> None:
        record = self.record
        record.done, record.spent = max(record.done, saved.done), max(record.spent, saved.spent)
        record.last_error, record.rests = saved.last_error or record.last_error, saved.rests or record.rests
        record.trouble = saved.trouble or record.trouble
        if saved.settings:
            self.settings().adopt(saved.settings)
        self.apply_settings()

    # The end of a step

    def close(self, version: bytes) -> None:
        """Work out its counts, its marks and its values."""
        record = self.record
        if self._rewrites_hand or len(record.recent) > _MOST_RECENT or len(record.gone) > _MOST_GONE:
            self._rewrite_hand()
        is_plain = self.rules is NO_RULES and not record.trouble
        record.held = 0 if is_plain else record.count_held(self.rules)
        before, self._before = self._before, record.counts()
        self.counts = tuple(map(operator.sub, self._before, before))
        if not self._is_placed:
            self._place(is_plain)
        if record.marks:
            self.values[self.key] = version + encode(record)
        elif self.version:
            self.values[self.key] = None
            if record.has_hand:
                self.values[keys.HAND + self.key[1:]] = None

    def _rewrite_hand(self) -> None:
        """Seal what is too much to keep at hand, and store the rest."""
        record = self.record
        for index, pile in enumerate(record.piles):
            for items in pile.shed() if pile.items else ():
                self._seal(index, items)
        hand = [pile.items for pile in record.piles]
        stored = encode(hand) if any(hand) else None
        if record.has_hand or stored:
            self.values[keys.HAND + self.key[1:]] = stored
        record.has_hand, record.recent, record.gone, self.hand_bytes = (
            bool(stored),
            [],
            [],
            len(stored or b""),
        )

    def _place(self, is_plain: bool) -> None:
        record, name = self.record, self.key[1:-1]
        if record.settings and record.settings.is_blank(self.moment.now):
            record.settings = None
        marks = self._marks(is_plain) if any(self._before) or not record.is_blank() else []
        for mark in record.marks:
            if mark not in marks:
                self.removed.append(mark + name)
        for mark in marks:
            if mark not in record.marks:
                self.added.append(mark + name)
        record.marks = marks

    def chunk_mark(self, pile: int, first_item: bytes, serial: int) -> bytes:
        return self.chunks_prefix(pile) + first_item[: RANK.size] + keys.NUMBER.pack(serial)

    def chunks_prefix(self, pile: int) -> bytes:
        return keys.key(keys.RANKED, self.name, bytes([pile]))

    def _seal(self, pile: int, items: list[bytes]) -> None:
        self.record.last_chunk = serial = self.record.last_chunk + 1
        self.values[keys.numbered(keys.CHUNK, self.name, serial)] = piles.packed(pile, items)
        self.added.append(self.chunk_mark(pile, items[0], serial))

    def _marks(self, is_plain: bool) -> list[bytes]:
        record, rules, now = self.record, self.rules, self.moment.now
        untried, tried, timed, _ = record.piles
        marks, wakes, chores, ages = [keys.NAMED], [], [], []
        if ready := self.ready_mark():
            marks.append(ready)
        if timed.count:
            wakes.append(timed.best()[SINCE])
        if record.claims:
            chores.append(min(record.claims.values())[_LEASE_END])
            ages = [item[_LEASE_SINCE] for item in record.claims.values()]
        if is_plain or not (rules.paused or record.is_down(rules)):
            if tried.count:
                ages.append(tried.oldest())
            if untried.count and record.has_budget(rules):
                ages.append(untried.oldest())
        if not is_plain:
            if (state := record.state(rules, now)) != "ready":
                marks.append(state_prefix(state))
            if now < (free_at := record.free_at(rules)) < math.inf:
                (chores if self.pile_to_serve() is None else wakes).append(keys.TIME.pack(free_at))
            if rules.paused_until > now:
                chores.append(keys.TIME.pack(rules.paused_until))
        if self.is_moving and (
            record.spent or record.done or record.settings or any(x.count for x in record.piles)
        ):
            marks.append(keys.MOVING)
        if wakes:
            marks.append(keys.WAKES + min(wakes))
        # A host that is busy keeps an early mark for its leases, which saves two changes for each claim.
        early = (
            [x[1:] for x in record.marks if x[:1] == keys.CHORE and x[1:] > self.moment.time] if ready else []
        )
        if chores or early:
            marks.append(keys.CHORE + min(chores + early))
        if ages:
            marks.append(keys.OLDEST + min(ages))
        return marks

    def _count(self, entry: Entry, sign: int) -> None:
        record = self.record
        record.lapsed += sign * bool(entry.token)
        if entry.state is DELAYED:
            record.delayed += sign
            record.delayed_untried += sign * (not entry.is_counted)


def state_prefix(state: str) -> bytes:
    return keys.IN_STATE + state[0].encode()
