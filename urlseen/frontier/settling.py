"""How a claim ends, and what operators and forced URLs do to entries."""

from collections.abc import Mapping, Sequence

from urlseen.frontier import schedule
from urlseen.frontier.entries import CLAIMED, DELAYED, FAILED, PENDING, SCHEDULED, Entry, Order
from urlseen.frontier.hosts import Trouble
from urlseen.frontier.open_host import OpenHost
from urlseen.frontier.piles import entry_in

LEASE_RAN_OUT = "the lease ran out"
DONE, DROPPED, FAILURE = "done", "dropped", "failed"
_LONGEST_OUTCOME = 200


def settle(host: OpenHost, orders: Sequence[Order]) -> None:
    """Apply each order whose entry is claimed or at hand. A late worker's entry is back in a pile."""
    record = host.record
    unclaimed = {order.number for order in orders if order.number not in record.claims}
    at_hand = host.at_hand(unclaimed) if unclaimed else {}
    for order in orders:
        order.is_applied = order.may_be_in_chunk = False
        if item := record.claims.get(order.number):
            if order.token not in (None, (entry := entry_in(item)).token):
                continue
            host.drop_lease(order.number)
        elif place := at_hand.get(order.number):
            if order.token not in (None, entry_in(place[1]).token):
                continue
            # Once its lease has run out, another URL may have taken its slot.
            if order.settlement.action == "extend" and host.free_at() > host.moment.now:
                continue
            entry = host.take(*at_hand.pop(order.number))
        else:
            may_be_there = order.token is None or record.lapsed > 0
            order.may_be_in_chunk = may_be_there and any(pile.floor for pile in record.piles)
            continue
        _apply(host, entry, order)
        order.is_applied = True


def lapse(host: OpenHost, entry: Entry, is_void: bool) -> None:
    """End a claim whose lease ran out. A void one reached no worker, and so was no attempt."""
    host.drop_lease(entry.number)
    ended, entry.due = entry.due, 0.0
    if is_void:
        entry.token = ""
        _give_attempt_back(host, entry, was_tried=False)
        host.put(entry, PENDING)
        return
    entry.error = host.record.last_error = LEASE_RAN_OUT
    host.rest(ended)
    if entry.attempts >= host.moment.max_attempts:
        _fail(host, entry, None, ended, is_miss=True)
    else:
        host.put(entry, PENDING)


def force(host: OpenHost, arriving: Entry, payloads: Mapping[int, str], found: Sequence[Entry]) -> None:
    """Move the entry that stands for the same work, or else add the arriving one."""
    same = [x for x in found if arriving.payload in ("", payloads.get(x.number, x.payload))]
    at_hand = host.at_hand({entry.number for entry in same})
    if not at_hand:
        for claimed in (x for x in same if x.number in host.record.claims):
            entry = entry_in(host.record.claims[claimed.number])
            if entry.interval:
                arriving.interval, arriving.visit, arriving.is_counted = entry.interval, entry.visit + 1, True
            entry.has_twin = True
            host.lease_until(entry, entry.due)
        host.add(arriving)
        return
    entry = host.take(*at_hand[min(at_hand)])
    if entry.state is FAILED:
        entry.attempts = 0
    if arriving.due or entry.state is not PENDING:
        entry.since = host.moment.now + arriving.due
    entry.priority, entry.token = max(entry.priority, arriving.priority), ""
    host.put(entry, DELAYED if arriving.due else PENDING)


def _apply(host: OpenHost, entry: Entry, order: Order) -> None:
    settlement, index = order.settlement, order.index
    if settlement.action == "extend":
        host.lease_until(entry, host.moment.now + settlement.seconds)
        return
    attempted = not settlement.attempted or settlement.attempted[index]
    if entry.state is CLAIMED if order.token is None else attempted:
        host.rest(host.moment.now)
    if not attempted:
        _give_attempt_back(host, entry, was_tried=bool(settlement.error or settlement.host_error))
    if settlement.payloads and settlement.payloads[index]:
        host.set_payload(entry, settlement.payloads[index])
    entry.token, entry.due = "", 0.0
    if settlement.action == "done":
        _finish(host, entry, order, attempted)
    elif settlement.action == "release":
        _release(host, entry, order, attempted)
    elif settlement.action == "retry":
        entry.attempts, entry.since, host.record.trouble = 0, host.moment.now, None
        entry.priority = entry.priority if settlement.priority is None else settlement.priority
        host.put(entry, PENDING)
    else:
        _drop(host, entry)


def _finish(host: OpenHost, entry: Entry, order: Order, attempted: bool) -> None:
    record, settlement, index = host.record, order.settlement, order.index
    record.done += 1
    if record.trouble and attempted and entry.errors_before == record.errors_ever:
        record.trouble = None
    outcome = (settlement.outcomes[index] if settlement.outcomes else None) or DONE
    _end_visit(host, entry, outcome)
    interval = settlement.again[index] if settlement.again else None
    if settlement.changed and (changed := settlement.changed[index]) is not None:
        interval = schedule.adapted(entry, changed, host.rules)
    if interval is None or entry.has_twin:
        host.discard(entry)
    else:
        entry.error, entry.misses = "", entry.misses + 1 if schedule.is_miss(outcome) else 0
        _schedule(host, entry, interval, host.moment.now)


def _release(host: OpenHost, entry: Entry, order: Order, attempted: bool) -> None:
    record, settlement, now = host.record, order.settlement, host.moment.now
    if settlement.error:
        entry.error = record.last_error = settlement.error
    if settlement.pause:
        settings = host.settings()
        settings.paused_until = max(settings.paused_until, now + settlement.pause)
        host.apply_settings()
    # Claims that were out together count as one error.
    if settlement.host_error and entry.errors_before == record.errors_ever:
        before = record.trouble or Trouble(0, now, entry.number)
        suspect = entry.number if abs(before.suspect) == entry.number else 0
        record.trouble, record.errors_ever = Trouble(before.errors + 1, now, suspect), record.errors_ever + 1
    if settlement.fail or (attempted and entry.attempts >= host.moment.max_attempts):
        interval = settlement.again[order.index] if settlement.again else None
        # The host's own backing off spaces these, and the page should be fetched soon after it is well.
        _fail(host, entry, interval, now, is_miss=not settlement.host_error)
    elif settlement.seconds:
        entry.since = now + settlement.seconds
        host.put(entry, DELAYED)
    else:
        host.put(entry, PENDING)


def _fail(host: OpenHost, entry: Entry, interval: float | None, at: float, is_miss: bool) -> None:
    """A URL that has a schedule keeps it. Any other is parked."""
    _end_visit(host, entry, f"{FAILURE} {entry.error}".rstrip()[:_LONGEST_OUTCOME])
    if entry.has_twin or not (interval or entry.interval):
        host.put(entry, FAILED)
    else:
        entry.token, entry.misses = "", entry.misses + is_miss
        _schedule(host, entry, interval or entry.interval, at)


def _drop(host: OpenHost, entry: Entry) -> None:
    record = host.record
    _end_visit(host, entry, DROPPED)
    host.discard(entry)
    if not any(record.counts()):  # So that the hosts of a dropped trap leave no record.
        record.last_error, record.trouble = "", None
        record.spent *= host.rules.budget is not None


def _schedule(host: OpenHost, entry: Entry, interval: float, at: float) -> None:
    entry.since = schedule.next_visit(entry, interval, host.rules, at)
    entry.visit, entry.interval, entry.attempts, entry.is_counted = entry.visit + 1, interval, 0, True
    host.put(entry, SCHEDULED if interval else PENDING)


def _end_visit(host: OpenHost, entry: Entry, outcome: str) -> None:
    host.log(entry, outcome)
    if (trouble := host.record.trouble) and trouble.suspect == entry.number:
        trouble.suspect = -entry.number


def _give_attempt_back(host: OpenHost, entry: Entry, was_tried: bool) -> None:
    """A URL that was never tried gives its share of the budget back too."""
    entry.attempts -= 1
    if entry.is_counted and entry.visit == 1 and not (was_tried or entry.attempts or entry.error):
        entry.is_counted, host.record.spent = False, max(host.record.spent - 1, 0)
