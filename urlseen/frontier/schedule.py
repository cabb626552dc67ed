"""When a URL is visited next."""

import re

from urlseen.frontier.entries import Entry
from urlseen.frontier.hosts import Rules

# The adaptive interval settles where about two visits in three find a change.
_FACTORS = {True: 0.8, False: 1.5}
# A job that starts once an interval does not start at the very same second, and must find its pages due.
_LEAD_SHARE, _LONGEST_LEAD_SECONDS = 0.05, 60
_MOST_DOUBLINGS = 30
_MISSED = re.compile(r"(?!304)[345]\d\d\b")


def is_miss(outcome: str) -> bool:
    """Say whether an outcome starts with the status of a redirect or an error."""
    return _MISSED.match(outcome) is not None


def adapted(entry: Entry, changed: bool, rules: Rules) -> float:
    least, most = rules.revisit
    return min(max(entry.interval * _FACTORS[changed], least), most)


def next_visit(entry: Entry, interval: float, rules: Rules, now: float) -> float:
    """Count from when this visit came due, so that the time which visits take does not add up."""
    if entry.misses > 1:
        return now + min(
            interval * 2.0 ** min(entry.misses - 1, _MOST_DOUBLINGS), max(rules.revisit[1], interval)
        )
    late = max(now - entry.since, 0.0)
    if interval and interval == entry.interval and late % interval < interval / 2:
        return now - late % interval + interval
    start = now - late if late < interval / 2 else now
    return start + interval - min(interval * _LEAD_SHARE, _LONGEST_LEAD_SECONDS)
