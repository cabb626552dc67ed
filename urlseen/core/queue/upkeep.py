"""What a queue does unasked, in slices: it brings in what is due, places hosts anew, and frees room."""

import contextlib

from msgspec import msgpack

from urlseen.api.messages import FilterFull, Unavailable
from urlseen.api.operating import QueueStats
from urlseen.core.queue import admitting, regrouping, visit_log
from urlseen.core.queue.steps import Queue
from urlseen.frontier import keys
from urlseen.frontier.entries import SLICE
from urlseen.frontier.open_host import Moment
from urlseen.frontier.policy import Policy, is_within
from urlseen.frontier.step import Step
from urlseen.frontier.storage import VERSION_BYTES, Change, Records, Span

_SLICES_BEFORE_A_LOOK = 5
_SAMPLE_SECONDS, _RECENT_SECONDS = 5, 300
_CLOCK_SLACK_SECONDS = 1
_PACE_KEY = keys.key(keys.RECORD, keys.PACE)

_Samples = list[tuple[float, int]]
"""Times, each with how many visits were done by then."""


def bring_in(step: Step) -> None:
    """Place a slice of the hosts whose time has come."""
    step.touch(list(map(keys.name_after_time, _due(step.records, step.moment))))


def catch_up(queue: Queue) -> None:
    """Bring the states up to date before a look. A store that takes no write now is shown as it is."""
    if queue.records.is_busy():
        return
    with contextlib.suppress(FilterFull, Unavailable):
        admitting.take_leftovers(queue)
        for _ in range(_SLICES_BEFORE_A_LOOK):
            if not _bring_in_some(queue):
                break


def place_some(queue: Queue) -> bool:
    """Go on with a review of the hosts, or with moving entries between them. Say whether any was left."""
    if not (review := queue.moment().policy.review):
        return regrouping.move_some(queue)
    [marks] = queue.records.marks([Span.under(keys.NAMED, SLICE, after=review.after)])
    names = [name for mark in marks if (name := mark[1:].decode()) and is_within(name, review.within)]
    queue.apply(lambda step: step.touch(names if review.within else [x[1:].decode() for x in marks]), "drain")

    def advance(policy: Policy, moment: Moment) -> None:
        if policy.review and policy.review == review:
            policy.review.after = marks[-1] if marks else b""
            policy.review = policy.review if len(marks) == SLICE else None

    queue.change_policy(advance, "drain")
    return True


def place_all(queue: Queue) -> None:
    while place_some(queue):
        queue.data.let_others_in()


def after_exchange(queue: Queue) -> None:
    if visit_log.wants_tidying(queue):
        visit_log.tidy(queue)
    if abs(queue.last_now - queue.paced_at) >= _SAMPLE_SECONDS:
        queue.paced_at = queue.last_now
        _sample_pace(queue)


def tidy(queue: Queue) -> bool:
    """Do a slice of each chore, and say whether more is left."""
    if queue.inbox:
        admitting.take_leftovers(queue)
        queue.inbox.tidy()
    return any([_bring_in_some(queue), place_some(queue), _free_some(queue), visit_log.tidy(queue)])


def stats(queue: Queue) -> QueueStats:
    catch_up(queue)
    survey, now = queue.records.survey([Span.under(keys.OLDEST, 1)]), queue.moment().now
    counts, [oldest] = survey.counts, survey.marks
    samples = _recent(queue.records.get([_PACE_KEY])[0], now)
    rate = max(counts.done - samples[0][1], 0) / max(now - samples[0][0], 1) if samples else 0.0
    unfinished = counts.pending + counts.claimed
    return QueueStats(
        counts.pending,
        counts.claimed,
        counts.failed,
        max(now - keys.time_in(oldest[0]), 0.0) if oldest else None,
        counts.scheduled,
        counts.held,
        counts.done,
        rate,
        unfinished / rate if rate else None if unfinished else 0.0,
    )


def _due(records: Records, moment: Moment) -> list[bytes]:
    spans = [Span(letter, letter + moment.time + keys.END, SLICE // 2) for letter in (keys.WAKES, keys.CHORE)]
    return [mark for marks in records.marks(spans) for mark in marks]


def _bring_in_some(queue: Queue) -> bool:
    if is_due := bool(_due(queue.records, queue.moment())):
        with queue.step() as step:
            bring_in(step)
            queue.write(step, "drain")  # Whoever came first has brought them in.
    return is_due


def _sample_pace(queue: Queue) -> None:
    """This is also where a clock that was set back is noticed. A review then cuts the hosts' waits short."""
    with queue.step() as step:
        [stored], now = queue.records.get([_PACE_KEY]), step.moment.now
        samples = _recent(stored, now)
        if samples and 0 <= now - samples[-1][0] < _SAMPLE_SECONDS / 2:
            return
        if samples and now < samples[-1][0] - _CLOCK_SLACK_SECONDS:
            queue.change_policy(lambda policy, moment: policy.begin_review(moment.stamp), "drain")
            samples = []
        counts = queue.records.survey().counts
        if any(counts) and (counts.pending or counts.claimed or (samples and samples[-1][1] != counts.done)):
            step.rewrite(keys.PACE, stored, [*samples, (now, counts.done)])
            queue.write(step, "drain")


def _recent(stored: bytes | None, now: float) -> _Samples:
    samples = msgpack.decode(stored[VERSION_BYTES:], type=_Samples) if stored else []
    return [sample for sample in samples if sample[0] > now - _RECENT_SECONDS]


def _free_some(queue: Queue) -> bool:
    """Delete void tokens whose leases are long over, and taped entries that no snapshot waits for."""
    moment = queue.moment()
    needed = min(
        (stamp for stamp, until in moment.policy.tapes.items() if until > moment.now), default=moment.stamp
    )
    void, taped = queue.records.marks(
        [
            Span(keys.VOID, keys.VOID + keys.TIME.pack(moment.now), SLICE),
            Span(keys.TAPED, keys.TAPED + keys.NUMBER.pack(needed), SLICE),
        ]
    )
    found = [(mark, keys.POLICY, mark[1 + keys.TIME.size :]) for mark in void]
    found += [(x, name := keys.name_after_time(x), keys.key(keys.TAPED, name, x[1:9])) for x in taped]
    if found:
        with queue.step() as step:
            for mark, name, key in found:
                step.others.append(change := Change(name))
                change.values[key], change.removed = None, [mark]
            queue.write(step, "drain")
    return bool(found)
