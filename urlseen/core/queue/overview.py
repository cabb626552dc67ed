"""What an operator looks at first: the hosts that need a look, and where a selection's URLs cluster."""

import heapq
import itertools
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from urlseen.api.operating import Attention, Cause, Finding, Prefix, Selection, Summary, Suspect, ToReadLog
from urlseen.core.queue import upkeep, visit_log, walking
from urlseen.core.queue.selecting import Selector
from urlseen.core.queue.steps import Queue
from urlseen.frontier import piles
from urlseen.frontier.blocks import Speller
from urlseen.frontier.hosts import HostRecord
from urlseen.frontier.open_host import Moment
from urlseen.frontier.policy import registered_domain
from urlseen.urls.rules.hosts import GROUP, is_address

_SHOWN_HOSTS, _SHOWN_PREFIXES = 5, 10
_TRAP_BACKLOG, _TRAP_FACTOR, _LARGEST = 500, 10, 25
_TRAP_SUBDOMAINS = 100
_LEAST_FAILURES, _RECENT_VISITS = 5, 1000
_MOST_COUNTED = 50_000
_DEEPEST_PREFIX = 4
_CAUSES: dict[Cause, re.Pattern[str]] = {
    "refusing": re.compile(r"\b(401|403|429|503)\b|forbidden(?! by robots)|too many requests", re.I),
    "missing": re.compile(r"\b(404|410)\b"),
    "unreachable": re.compile(r"dns|resolve|gaierror|not known|connect|time(d )?out|\b50[24]\b", re.I),
}
_URL = re.compile(r"\w+://\S+")
_PART = re.compile(r"\w+://[^/?]*/|[^/?]*[/?]")


def attention(queue: Queue) -> Attention:
    """Read every host once, in bounded memory."""
    upkeep.catch_up(queue)
    moment, logged = queue.moment(), _failing_in_log(queue)
    found: dict[Cause, list[Suspect]] = defaultdict(list)
    totals: Counter[Cause] = Counter()
    largest: list[Suspect] = []
    domains = _Domains()
    for name, record in walking.hosts(queue.records, walking.names(queue.records)):
        _, _, _, _, failed, done = record.counts()
        host = Suspect(name, record.waiting, done, failed, moment.rules_of(record).paused)
        host.detail = logged.get(name, record.last_error)
        if cause := _cause_of(host.detail) if name in logged else _trouble_of(record, moment):
            totals[cause] += 1
            _keep(found[cause], host, _SHOWN_HOSTS)
        elif host.paused and not moment.policy.defaults.own.get("paused"):
            totals["paused"] += 1
            _keep(found["paused"], host, _SHOWN_HOSTS + _LARGEST)
        _keep(largest, host, _LARGEST)
        domains.add(host)
    found["trap"] = _traps(_first(largest, _LARGEST), domains.wide())
    totals["trap"] = len(found["trap"])
    others = [host for host in found["paused"] if host not in found["trap"]]
    totals["paused"] -= len(found["paused"]) - len(others)
    found["paused"] = others
    return Attention(
        [
            Finding(cause, shown, totals[cause] - len(shown))
            for cause in get_args(Cause)
            if (shown := _first(found[cause], _SHOWN_HOSTS))
        ]
    )


def summary(queue: Queue, selection: Selection) -> Summary:
    upkeep.catch_up(queue)
    selector, spell = Selector(queue, queue.moment(), selection), Speller(queue.settings.url_rules()).url
    total, counts = 0, Counter[str]()
    for name, record in walking.hosts(queue.records, selector.names()):
        if selector.may_have(record):
            for part in walking.all_parts(queue.records, name, record, selector.piles):
                total += len(chosen := selector.chosen(part))
                counts.update(prefix for entry in chosen for prefix in _prefixes_of(spell(entry.url)))
                if len(counts) > _MOST_COUNTED:
                    counts = Counter(dict(counts.most_common(_MOST_COUNTED // 2)))
    commonest = counts.most_common(_SHOWN_PREFIXES * _DEEPEST_PREFIX)
    # Of prefixes that cover the same URLs, the longest is the safest to block.
    shown = [
        Prefix(prefix, count)
        for prefix, count in commonest
        if not any(count == n and other != prefix and other.startswith(prefix) for other, n in commonest)
    ]
    return Summary(total, shown[:_SHOWN_PREFIXES])


def _prefixes_of(url: str) -> Iterator[str]:
    """Each ends with its `/` or `?`, so that blocking /tag/ spares /tags."""
    end = 0
    for _ in range(_DEEPEST_PREFIX):
        if url[end - 1 : end] == "?" or not (part := _PART.match(url, end)):
            return
        yield url[: (end := part.end())]


def _trouble_of(record: HostRecord, moment: Moment) -> Cause | None:
    """The last error may be long past, so it counts only with a sign that it lasts."""
    if not record.last_error and not record.trouble:
        return None
    cause, failed = _cause_of(record.last_error), record.piles[piles.PARKED].count
    if record.trouble or failed >= max(_LEAST_FAILURES, record.done):
        return cause
    if cause != "refusing":
        return None
    retried = [*record.piles[piles.TRIED].items, *record.piles[piles.TIMED].items]
    is_lasting = (
        moment.rules_of(record).paused_until > moment.now
        or failed >= max(min(_LEAST_FAILURES, record.done), record.done / 4, 1)
        or any(entry.error == record.last_error for entry in map(piles.entry_in, retried))
    )
    return cause if is_lasting else None


def _cause_of(error: str) -> Cause:
    words = _URL.sub("", error)  # A URL in a message may hold any number.
    return next((cause for cause, pattern in _CAUSES.items() if pattern.search(words)), "failing")


def _failing_in_log(queue: Queue) -> dict[str, str]:
    """A crawler may finish a page with its 404 or 403. Return the hosts whose latest visits all ended so."""
    outcomes = defaultdict(list)
    for visit in visit_log.page(queue, ToReadLog(latest=True, limit=_RECENT_VISITS)).visits:
        outcomes[visit.host].append(visit.outcome)
    return {
        host: latest[-1]
        for host, each in outcomes.items()
        if len(latest := each[-2 * _LEAST_FAILURES :]) >= _LEAST_FAILURES
        and all(re.match(r"[45]\d\d\b", outcome) for outcome in latest)
    }


def _traps(largest: Sequence[Suspect], wide: Sequence[Suspect]) -> list[Suspect]:
    """A trap has far more waiting than the other large hosts have, and than it has had finished."""

    def is_trap(host: Suspect) -> bool:
        others = [x.waiting for x in largest if x is not host]
        usual = statistics.median_high(others) if others else host.waiting
        return host.waiting >= max(_TRAP_BACKLOG, _TRAP_FACTOR * usual, host.done)

    return list(filter(is_trap, itertools.chain(largest, wide)))


class _Domains:
    """The sums over each registered domain's subdomains."""

    def __init__(self) -> None:
        self._sums: dict[str, Suspect] = {}
        self._hosts: Counter[str] = Counter()

    def add(self, host: Suspect) -> None:
        name = host.host
        if name.count(".") < 2 or name.startswith(GROUP) or is_address(name) or not host.waiting:
            return
        domain = GROUP + (registered_domain(name) or name)
        total = self._sums.setdefault(domain, Suspect(domain, 0, 0, 0))
        total.waiting += host.waiting
        total.done += host.done
        total.failed += host.failed
        self._hosts[domain] += 1
        if len(self._hosts) > _MOST_COUNTED:
            self._hosts = Counter(dict(self._hosts.most_common(_MOST_COUNTED // 2)))
            self._sums = {domain: self._sums[domain] for domain in self._hosts}

    def wide(self) -> list[Suspect]:
        for domain, count in self._hosts.items():
            self._sums[domain].detail = f"{count:,} subdomains"
        return [self._sums[domain] for domain, count in self._hosts.items() if count >= _TRAP_SUBDOMAINS]


def _keep(hosts: list[Suspect], host: Suspect, most: int) -> None:
    hosts.append(host)
    if len(hosts) > 10 * most:
        hosts[:] = _first(hosts, most)


def _first(hosts: Sequence[Suspect], most: int) -> list[Suspect]:
    return heapq.nlargest(most, hosts, key=lambda host: host.waiting + host.failed)
