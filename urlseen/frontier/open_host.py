"""One host during a step: entries enter and leave its piles and claims, and then it is placed anew."""

import math
import operator
import struct
from bisect import bisect_left, insort
from collections.abc import Set

from msgspec import msgpack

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
from urlseen.frontier.storage import VERSION_BYTES, Change

_LARGEST_PAYLOAD_WITHIN = 1024
# A record is read and written whole, so its claims are bounded too.
_CLAIMS_NOT_WEIGHED, _MOST_CLAIM_BYTES = 200, limits.MAX_ANSWER_BYTES
_LEASE = struct.Struct(">Idd")
"""As long as a rank: nothing, when the lease ends, and `since`."""
_LEASE_END, _LEASE_SINCE = SINCE, NUMBER
_PROBE_CHOICES = 16
decode_record = msgpack.Decoder(HostRecord).decode


class Moment:
    """What all hosts of one step have in common."""

    def __init__(
        self, now: float, stamp: int, policy: Policy, groups: Groups, max_attempts: int, keeps_log: bool
    ) -> None:
        self.now, self.policy, self.groups = now, policy, groups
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
    __slots__ = ("_before", "_claim_bytes", "is_moving", "is_touched", "moment", "record", "rules")

    def __init__(self, name: str, stored: bytes | None, moment: Moment) -> None:
        Change.__init__(self, name, stored[:VERSION_BYTES] if stored else b"")
        self.record = record = decode_record(stored[VERSION_BYTES:]) if stored else HostRecord()
        self.moment, self.rules, self._before = moment, moment.rules_of(record), record.counts()
        self.is_touched = False
        self.is_moving = (moment.groups.any or name[:1] == "*") and moment.groups.home_of(name) != name
        """Its entries belong to another host now, so none is claimed here."""
        self._claim_bytes = 0
        if record.rests or record.trouble:
            self.trim_waits()

    # Entries

    def add(self, entry: Entry) -> None:
        """Take a new entry, or a saved one in any state but claimed."""
        record, moment = self.record, self.moment
        moment.stamp = record.last_number = entry.number = max(record.last_number, moment.stamp) + 1
        if not entry.since:
            entry.since = moment.now + entry.due
            if entry.due:
                entry.state, entry.due = DELAYED, 0.0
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
            pile, below_top = record.piles[entry.is_counted], TOP_PRIORITY - entry.priority
        else:
            pile, below_top = record.piles[PARKED if state is FAILED else TIMED], 0
        insort(pile.items, RANK.pack(below_top, entry.since, entry.number) + encode(entry))
        pile.count += 1
        self.is_touched = True
        if entry.token or state is DELAYED:
            self._count(entry, 1)

    def take(self, pile: int, item: bytes) -> Entry:
        """Take an item that is at hand out of its pile."""
        source, entry = self.record.piles[pile], entry_in(item)
        del source.items[bisect_left(source.items, item)]
        source.count -= 1
        self.is_touched = True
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
        return min(choices, key=lambda x: (x[2].number == abs(trouble.suspect), x[2].attempts, x[1]))[:2]

    def claim(self, entry: Entry, token: str, lease_seconds: float) -> None:
        record = self.record
        record.spent += not entry.is_counted
        record.turn, entry.is_counted, entry.errors_before = 0, True, record.errors_ever
        entry.attempts, entry.token = entry.attempts + 1, token
        self.lease_until(entry, self.moment.now + lease_seconds)

    def lease_until(self, entry: Entry, end: float) -> None:
        entry.state, entry.due, self.is_touched = CLAIMED, end, True
        item = self.record.claims[entry.number] = _LEASE.pack(0, entry.due, entry.since) + encode(entry)
        if self._claim_bytes:
            self._claim_bytes += len(item)

    def drop_lease(self, number: int) -> None:
        self.is_touched, self._claim_bytes = True, 0
        del self.record.claims[number]

    def lapsed_claims(self, now: bytes) -> list[Entry]:
        claims = self.record.claims.values()
        return [entry_in(item) for item in claims if item[_LEASE_END] <= now]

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
        self.rules, self.is_touched = self.moment.rules_of(self.record), True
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
        """Seal what is too much to keep at hand, and work out its marks, its counts and its value."""
        record, name = self.record, self.key[1:-1]
        for index, pile in enumerate(record.piles):
            if len(pile.items) > 1:
                for items in pile.shed():
                    self._seal(index, items)
        if record.settings and record.settings.is_blank(self.moment.now):
            record.settings = None
        is_plain = self.rules is NO_RULES and not record.trouble
        record.held = 0 if is_plain else record.count_held(self.rules)
        counts = record.counts()
        self.counts = tuple(map(operator.sub, counts, self._before))
        marks = self._marks(is_plain) if any(counts) or not record.is_blank() else []
        if marks != record.marks:
            self.added += [mark + name for mark in marks if mark not in record.marks]
            self.removed += [mark + name for mark in record.marks if mark not in marks]
            record.marks = marks
        if marks or self.version:
            self.values[self.key] = version + encode(record) if marks else None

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
        if chores:
            marks.append(keys.CHORE + min(chores))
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
