"""What the docs promise of a filter, in plain Python. It imports nothing of urlseen.

Where the docs leave a store a choice, such as which host is served next, a method takes the store's answer,
asserts that it is allowed, and follows it.
"""

import fnmatch
import math
import pickle
from collections import Counter
from dataclasses import dataclass, field

STATES = ["pending", "claimed", "scheduled", "held", "failed"]
RECEIPT_SECONDS = 15 * 60
LATEST_EXPIRY = 1.25
SHRINK, STRETCH = 0.8, 1.5
USUAL = {"delay_seconds": 0, "budget": None, "paused": False, "revisit_seconds": (3600, 30 * 86400)}
MORE_CAREFUL = {
    "delay_seconds": max,
    "max_claims": min,
    "budget": min,
    "paused": max,
    "revisit_seconds": lambda one, other: tuple(map(max, one, other)),
}
ERRORS_UNTIL_DOWN, LONGEST_BACKOFF = 10, 3600
LEAD_SHARE, LONGEST_LEAD = 0.05, 60
# A host may be last in one round and first in the next.
MOST_TURNS_AHEAD = 2


def matches(url, prefix, pattern):
    return url.startswith(prefix or "") and fnmatch.fnmatchcase(url, pattern or "*")


class Facts:
    """Things that surely hold until one time, and may hold until a later one."""

    def __init__(self):
        self.times = {}

    def note(self, fact, surely_until=0, perhaps_until=0):
        surely, perhaps = self.times.get(fact, (0, 0))
        self.times[fact] = (max(surely, surely_until), max(perhaps, surely_until, perhaps_until))

    def surely(self, fact, now):
        return now < self.times.get(fact, (0, 0))[0]

    def perhaps(self, fact, now):
        return now < self.times.get(fact, (0, 0))[1]

    def end(self, fact):
        self.times.pop(fact, None)


class SeenSet:
    def __init__(self, expire_after, removable):
        self.lifetime, self.is_forgetful = expire_after or math.inf, bool(expire_after or removable)
        self.seen = Facts()
        self.told_new = Facts()
        """The receipts, as pairs of a request and a URL."""

    def check(self, url, is_seen, now):
        if is_seen:
            assert self.seen.perhaps(url, now), f"{url} is wrongly seen"
        else:
            assert not self.seen.surely(url, now), f"{url} is wrongly new"
            self.seen.end(url)

    def record(self, url, is_seen, now, request=None):
        """Return whether the URL was new to the filter itself, or None if only a receipt may have said so."""
        told = (request, url)
        if is_seen:
            assert not self.told_new.surely(told, now), f"the retry hears that {url} is seen"
        elif self.told_new.perhaps(told, now) and self.seen.perhaps(url, now):
            if self.seen.surely(url, now):
                return False
            self.may_have_recorded(url, now, request)
            return None
        self.check(url, is_seen, now)
        if not is_seen:
            self.seen.note(url, now + self.lifetime, now + self.lifetime * LATEST_EXPIRY)
            if request and not self.told_new.perhaps(told, now):
                self.told_new.note(told, now + RECEIPT_SECONDS)
        return not is_seen

    def may_have_recorded(self, url, now, request=None):
        self.seen.note(url, perhaps_until=now + self.lifetime * LATEST_EXPIRY)
        self.may_have_told(url, now, request)

    def may_have_told(self, url, now, request):
        if request:
            self.told_new.note((request, url), perhaps_until=now + RECEIPT_SECONDS)


@dataclass(eq=False)
class Entry:
    url: str
    host: str
    payload: int
    """No two entries have the same, so this names it."""
    priority: int = 0
    due: float = 0
    """When its delay, its lease or its schedule ends."""
    since: float = 0
    state: str = "pending"
    attempts: int = 0
    visit: int = 1
    interval: float = 0
    error: str | None = None
    claim: str | None = None
    """It outlasts its lease: a late worker may settle what nobody has claimed since."""
    was_tried: bool = False
    misses: int = 0
    errors_before: int = 0


@dataclass
class Host:
    own: dict = field(default_factory=dict)
    suggested: dict = field(default_factory=dict)
    paused_until: float = 0
    rests: list = field(default_factory=list)
    done: int = 0
    tried: int = 0
    errors: list = field(default_factory=list)
    """The entries whose claims met the errors of the present run."""
    erred_at: float = 0
    errors_ever: int = 0
    suspect_has_ended: bool = False
    last_error: str | None = None
    passed_by: Counter = field(default_factory=Counter)
    """How often each other host was served while this one could have been."""


class Model:
    def __init__(self, now, expire_after=None, removable=False, max_attempts=5):
        self.now, self.max_attempts = now, max_attempts
        self.urls = SeenSet(expire_after, removable)
        self.entries, self.hosts, self.blocks = [], {}, set()
        self.log = []
        self.spares = []
        """Entries that a crash or a race may have left. The next listing decides."""
        self.half_recorded = set()
        """URLs of enqueues that died. While one is on the queue, a later call may record it."""
        self.forced = Facts()
        """Pairs of a request and a URL that it has forced, which its retry must not force again."""

    def copy(self):
        return pickle.loads(pickle.dumps(self))

    def host(self, name):
        if name not in self.hosts:
            self.hosts[name] = Host()
        return self.hosts[name]

    def catch_up(self):
        for url in self.half_recorded & {x.url for x in self.entries}:
            self.urls.may_have_recorded(url, self.now)

    # Rules

    def setting(self, name, which):
        host, defaults = self.host(name), self.host("*")
        operators, suggested = defaults.own | host.own, defaults.suggested | host.suggested
        if operators.get("delay_seconds"):
            operators.setdefault("max_claims", 1)
        if which in suggested and which in operators and which not in host.own:
            return MORE_CAREFUL[which](suggested[which], operators[which])
        value = (USUAL | suggested | operators).get(which)
        if which == "max_claims" and value is None and self.setting(name, "delay_seconds"):
            return 1
        return value

    def errors_to_blame(self, name):
        """Those of a single URL count as one while there is another to try."""
        host, has_budget = self.host(name), self.budget_left(name) > 0
        if host.errors and all(x is host.errors[0] for x in host.errors):
            now = [x for x in self.entries if x.host == name and x.state == "pending" and x.due <= self.now]
            to_try = sum(x.was_tried or has_budget for x in now) + len(self.claimed(name))
            if to_try > (not host.suspect_has_ended):
                return 1
        return len(host.errors)

    def backs_off_until(self, name):
        errors = self.errors_to_blame(name)
        return errors and self.host(name).erred_at + min(2 ** (errors - 1), LONGEST_BACKOFF)

    def host_state(self, name):
        if self.paused_until(name) > self.now:
            return "paused"
        if errors := self.errors_to_blame(name):
            return "down" if errors >= ERRORS_UNTIL_DOWN else "backing_off"
        if self.budget_left(name) <= 0:
            return "over_budget"
        return "ready" if self.free_slots(name, self.now) else "resting"

    def paused_until(self, name):
        if self.setting(name, "paused"):
            return math.inf
        return max(self.host(name).paused_until, self.host("*").paused_until)

    def claimed(self, name):
        return [x for x in self.entries if x.host == name and x.state == "claimed"]

    def budget_left(self, name):
        if (budget := self.setting(name, "budget")) is None:
            return math.inf
        return budget - self.host(name).tried

    def free_slots(self, name, at):
        if max(self.paused_until(name), self.backs_off_until(name)) > at:
            return 0
        slots = 1 if self.host(name).errors else self.setting(name, "max_claims") or math.inf
        unclaimed = slots - len(self.claimed(name))
        return max(unclaimed - sum(end > at for end in self.host(name).rests), 0)

    def next_slot(self, name):
        """Return when the host has a free slot, if no claim of it ends."""
        times = [self.now, self.paused_until(name), self.backs_off_until(name), *self.host(name).rests]
        return min(
            (at for at in times if self.now <= at < math.inf and self.free_slots(name, at)), default=None
        )

    def state_of(self, entry):
        is_down = self.errors_to_blame(entry.host) >= ERRORS_UNTIL_DOWN
        is_stopped = is_down or self.is_over_budget(entry) or self.setting(entry.host, "paused")
        return "held" if entry.state == "pending" and is_stopped else entry.state

    def is_over_budget(self, entry):
        return not entry.was_tried and self.budget_left(entry.host) <= 0

    def counts(self, name=None):
        return Counter(self.state_of(x) for x in self.entries if name in (None, x.host))

    def unfinished(self):
        return self.counts()["pending"] + self.counts()["claimed"]

    def oldest_seconds(self):
        due = [x for x in self.selected("pending") if x.due <= self.now] + self.selected("claimed")
        return max((self.now - x.since for x in due), default=None)

    def claimable(self, name=None):
        return [
            x
            for x in self.entries
            if name in (None, x.host)
            and x.state == "pending"
            and not self.is_over_budget(x)
            and x.due <= self.now
            and self.free_slots(x.host, self.now)
        ]

    def is_blocked(self, url, *hosts):
        return any(host in (None, *hosts) and matches(url, *texts) for host, *texts in self.blocks)

    # Time

    def advance(self, now):
        self.now = now
        for entry in sorted(self.entries, key=lambda x: x.due):
            if entry.state == "claimed" and entry.due <= now:
                self._rest(entry.host, entry.due)
                self._give_back(entry, "the lease ran out", at=entry.due)
            if entry.state == "scheduled" and entry.due <= now:
                entry.state = "pending"

    def deadlines(self):
        """Return the times at which something changes by itself."""
        times = [x.due for x in self.entries]
        times += [at for host in self.hosts.values() for at in (host.paused_until, *host.rests)]
        times += list(map(self.backs_off_until, list(self.hosts)))
        times += [x.due + self.setting(x.host, "delay_seconds") for x in self.entries if x.state == "claimed"]
        return sorted({at for at in times if at > self.now})

    # Workers

    def claim(self, claims, limit, lease_seconds, max_per_host, skip_hosts, may_fall_short=False):
        waiting, in_order = {x.host for x in self.claimable()} - set(skip_hosts), []
        for claim in sorted(claims, key=lambda claim: -claim.priority):
            ready = self.claimable(claim.host)
            entry = next((x for x in ready if x.payload == claim.payload), None)
            assert entry and claim.host in waiting, f"{claim} may not be fetched now"
            host = self.host(claim.host)
            if not host.errors:  # Then it offers a URL that is less likely to be at fault.
                assert may_fall_short or entry.priority == max(x.priority for x in ready), (
                    f"{claim} is too early"
                )
                in_order.append(claim)
            host.tried, entry.was_tried, entry.errors_before = (
                host.tried + (not entry.was_tried),
                True,
                host.errors_ever,
            )
            entry.state, entry.claim, entry.due = "claimed", claim.id, self.now + lease_seconds
            entry.attempts += 1
            told = (claim.url, claim.priority, claim.attempt, claim.visit)
            assert told == (entry.url, entry.priority, entry.attempts, entry.visit)
        served = Counter(claim.host for claim in claims)
        assert len(claims) <= limit and max(served.values(), default=0) <= (max_per_host or limit)
        left = {name for name in waiting if self.claimable(name) and served[name] != max_per_host}
        assert len(claims) == limit or not left or (claims and may_fall_short), f"{left} could be fetched"
        for name, host in self.hosts.items():
            is_waiting = name in left and not served[name] and not may_fall_short
            best = max((x.priority for x in self.claimable(name)), default=0)
            if name in left and not may_fall_short:
                assert all(claim.priority >= best for claim in in_order), f"{name} has a higher priority"
            equals = Counter(claim.host for claim in in_order if claim.priority == best)
            host.passed_by = host.passed_by + equals if is_waiting else Counter()
            assert max(host.passed_by.values(), default=0) <= MOST_TURNS_AHEAD, f"{name} starves"

    def held_by(self, id):
        return next((x for x in self.entries if x.claim == id), None)

    def done(self, entry, again_seconds=None, changed=None, payload=None, outcome=None, attempted=True):
        host = self.host(entry.host)
        self._end_claim(entry, payload, rests=attempted)
        self._give_attempt_back(entry, not attempted)
        host.done += 1
        if attempted and entry.errors_before == host.errors_ever:
            host.errors = []
        self._end_visit(entry, outcome or "done")
        if changed is not None:
            least, most = self.setting(entry.host, "revisit_seconds")
            again_seconds = min(max(entry.interval * (SHRINK if changed else STRETCH), least), most)
        if again_seconds is None:
            self.entries.remove(entry)
        else:
            is_miss = outcome is not None and outcome[0] in "345" and outcome != "304"
            entry.error, entry.misses = None, entry.misses + 1 if is_miss else 0
            self._schedule(entry, again_seconds, self.now)
        self.advance(self.now)

    def release(self, entry, how, payload=None):
        host = self.host(entry.host)
        self._end_claim(entry, payload, rests=how.attempted)
        self._give_attempt_back(entry, not how.attempted, how.error or how.host_error)
        if how.host_error and entry.errors_before == host.errors_ever:
            host.errors.append(entry)
            host.erred_at, host.errors_ever, host.suspect_has_ended = self.now, host.errors_ever + 1, False
        entry.due = self.now + how.delay_seconds
        self._give_back(entry, how.error, self.now, how)
        if how.delay_seconds and entry.state == "pending":
            entry.since = entry.due
        host.paused_until = max(host.paused_until, self.now + how.host_delay_seconds)

    def force(self, entry, priority, delay_seconds):
        if delay_seconds or entry.state != "pending" or entry.due > self.now:
            entry.since = entry.due = self.now + delay_seconds
        entry.attempts *= entry.state != "failed"
        entry.state, entry.priority, entry.claim = "pending", max(entry.priority, priority), None

    def may_extend(self, entry):
        """A claim whose lease ran out comes back only if the host has a free slot."""
        return entry.state == "claimed" or self.free_slots(entry.host, self.now) > 0

    def extend(self, entry, lease_seconds):
        entry.state, entry.due = "claimed", self.now + lease_seconds

    def _end_claim(self, entry, payload=None, rests=True):
        entry.claim, entry.payload = None, payload or entry.payload
        if rests:
            self._rest(entry.host, self.now)

    def _rest(self, name, start):
        self.host(name).rests.append(start + self.setting(name, "delay_seconds"))

    def _give_attempt_back(self, entry, is_wanted, was_tried=False):
        entry.attempts -= is_wanted
        if is_wanted and entry.visit == 1 and not (was_tried or entry.attempts or entry.error):
            entry.was_tried, self.host(entry.host).tried = False, max(self.host(entry.host).tried - 1, 0)

    def _give_back(self, entry, error, at, how=None):
        entry.state = "pending"
        if error:
            entry.error = self.host(entry.host).last_error = error
        if (how and how.fail) or (entry.attempts >= self.max_attempts and (not how or how.attempted)):
            self._end_visit(entry, f"failed {entry.error}" if entry.error else "failed")
            entry.state, entry.due = "failed", 0
            if interval := (how and how.again_seconds) or entry.interval:
                entry.claim, entry.misses = None, entry.misses + (not (how and how.host_error))
                self._schedule(entry, interval, at)

    def _end_visit(self, entry, outcome):
        host = self.host(entry.host)
        self.log.append((entry.url, entry.host, outcome, entry.attempts, entry.visit))
        host.suspect_has_ended |= bool(host.errors) and host.errors[-1] is entry

    def _schedule(self, entry, interval, at):
        late = max(at - entry.since, 0)
        if entry.misses > 1:
            most = max(self.setting(entry.host, "revisit_seconds")[1], interval)
            due = at + min(interval * 2 ** (entry.misses - 1), most)
        elif interval and interval == entry.interval and late % interval < interval / 2:
            due = entry.since + (late // interval + 1) * interval
        else:
            due = (
                (min(entry.since, at) if late < interval / 2 else at)
                + interval
                - min(interval * LEAD_SHARE, LONGEST_LEAD)
            )
        entry.state, entry.due, entry.since, entry.interval = "scheduled", due, due, interval
        entry.attempts, entry.visit, entry.was_tried = 0, entry.visit + 1, True

    # Operators

    def selected(self, state=None, host=None, prefix=None, pattern=None):
        return [
            x
            for x in self.entries
            if state in (None, self.state_of(x))
            and host in (None, x.host)
            and matches(x.url, prefix, pattern)
        ]

    def retry(self, entry, priority=None):
        self._end_claim(entry, rests=entry.state == "claimed")
        entry.state, entry.attempts, entry.due, entry.since = "pending", 0, 0, self.now
        entry.priority, self.host(entry.host).errors = entry.priority if priority is None else priority, []

    def drop(self, entry):
        host = self.host(entry.host)
        self._end_claim(entry, rests=entry.state == "claimed")
        self._end_visit(entry, "dropped")
        self.entries.remove(entry)
        if not (host.done or self.counts(entry.host)):
            host.last_error, host.errors = None, []
            host.tried *= self.setting(entry.host, "budget") is not None

    def set_host(self, name, suggested=False, **given):
        host = self.host(name)
        values = host.suggested if suggested else host.own
        if "paused" in given and given["paused"] is not True:
            until = self.now + (given["paused"] or 0)
            host.paused_until = max(host.paused_until, until) if suggested else until
            if not (suggested or given["paused"]):
                host.errors = []
            given["paused"] = False if given["paused"] is False else None
        for which, value in given.items():
            values[which] = value
            if value is None:
                del values[which]
        for other, each in list(self.hosts.items()):
            each.rests = [min(end, self.now + self.setting(other, "delay_seconds")) for end in each.rests]

    def clear_host(self, name):
        self.host(name).own, self.host(name).suggested = {}, {}
        self.set_host(name, paused=None)

    def restore(self, now):
        """Become what a snapshot of this moment holds, when it is restored at a later one."""
        for entry in self.entries:
            entry.claim = None
            if entry.state == "claimed":
                entry.state, entry.attempts, entry.due = "pending", entry.attempts - 1, 0
                self._rest(entry.host, now)
        for host in self.hosts.values():  # A snapshot does not say whose turn it is.
            host.passed_by, stranger = Counter(), object()  # Nor which entry met the errors.
            if all(x is host.errors[0] for x in host.errors):
                host.errors = [stranger] * len(host.errors)
        self.urls.told_new, self.forced = Facts(), Facts()
        self.advance(now)
