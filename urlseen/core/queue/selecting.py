"""Which entries an operator means, and which hosts' records can hold them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from urlseen.api.messages import InvalidInput, State
from urlseen.api.operating import Block, Selection
from urlseen.core.queue import walking
from urlseen.core.queue.steps import Queue
from urlseen.core.queue.walking import Part
from urlseen.frontier import keys
from urlseen.frontier.blocks import Speller, UrlTest
from urlseen.frontier.claims import storable
from urlseen.frontier.entries import CLAIMED, FAILED, SCHEDULED, SLICE, Entry
from urlseen.frontier.hosts import HostRecord
from urlseen.frontier.open_host import Moment
from urlseen.frontier.piles import PARKED, TIMED, TRIED, UNTRIED
from urlseen.frontier.policy import is_within
from urlseen.frontier.storage import Counts, Span
from urlseen.urls.rules.hosts import DEFAULTS, GROUP, host_name, host_of

_PILES: dict[State | None, Sequence[int]] = {
    None: walking.ALL_PILES,
    "pending": (UNTRIED, TRIED, TIMED),
    "held": (UNTRIED, TRIED, TIMED),
    "claimed": (),
    "scheduled": (TIMED,),
    "failed": (PARKED,),
}
_NAMES: dict[int, State] = {CLAIMED: "claimed", SCHEDULED: "scheduled", FAILED: "failed"}


class Selector:
    def __init__(
        self,
        queue: Queue,
        moment: Moment,
        selection: Selection,
        urls: Sequence[str] | None = None,
        spares_claims: bool = False,
    ) -> None:
        self._queue, self._moment, self._state, self._spares_claims = (
            queue,
            moment,
            selection.state,
            spares_claims,
        )
        self.block = block = as_block(selection.host, selection.prefix, selection.pattern)
        self._host = "" if selection.host == "" else block.host
        self.piles, self._speller = _PILES[selection.state], Speller(queue.settings.url_rules())
        if block.prefix and block.pattern:
            raise InvalidInput("give a prefix or a pattern, not both")
        if block.prefix or block.pattern:  # These refuse what no URL can match.
            self._speller.pattern(block.pattern) if block.pattern else self._speller.prefix(
                block.prefix or ""
            )
        self._test = UrlTest([block], self._speller) if block.prefix or block.pattern else None
        self._urls = urls
        self._spelt = None if urls is None else set(map(self._speller.url, urls))

    def names(self, first: str = "") -> Iterator[str]:
        """Yield in order, from `first` on, the hosts whose records may hold a selected entry."""
        host, home_of = self._host, self._moment.groups.home_of
        if self._urls is not None:
            found: Iterable[str] = homes_of_urls(self._queue, self._moment, self._urls)
        elif host is not None and not host.startswith(GROUP):
            found = sorted({host, home_of(host)})
        else:
            found = itertools.chain([first], walking.names(self._queue.records, after=first))
            if host:
                found = (name for name in found if is_within(name, host) or name == home_of(host))
        return (name for name in found if name >= first)

    def may_have(self, record: HostRecord) -> bool:
        counts = Counts(*record.counts())
        return bool(getattr(counts, self._state) if self._state else any(counts[:5]))

    def chosen(self, part: Part) -> list[Entry]:
        entries, host = part.entries, self._host
        if self._state:
            entries = [entry for entry in entries if self.state_of(part, entry) == self._state]
        if self._spares_claims:
            entries = [entry for entry in entries if entry.state is not CLAIMED]
        if host is not None and not is_within(part.host, host):
            entries = [x for x in entries if part.host.startswith(GROUP) and is_within(host_of(x.url), host)]
        if self._test:
            entries = [x for x in entries if self._test.match(x.url, self._speller.url(x.url))]
        if self._spelt is not None:
            entries = [entry for entry in entries if self._speller.url(entry.url) in self._spelt]
        return entries

    def state_of(self, part: Part, entry: Entry) -> State:
        if name := _NAMES.get(entry.state):
            return name
        is_held = part.record.held and part.record.holds(entry, self._moment.rules_of(part.record))
        return "held" if is_held else "pending"


def homes_of_urls(queue: Queue, moment: Moment, urls: Iterable[str]) -> list[str]:
    """Return in order the hosts under which these URLs can be queued."""
    names = set(map(host_of, urls))
    if queue.settings.rules == "aggressive":
        names |= {x for name in names for x in (name.removeprefix("www."), f"www.{name}")}
    if queue.records.marks([Span.under(keys.ALIAS, 1)])[0]:
        spans = [Span.under(keys.key(keys.ALIAS, name), SLICE) for name in names]
        names |= {mark.partition(b"\0")[2].decode() for marks in queue.records.marks(spans) for mark in marks}
    return sorted(names | set(map(moment.groups.home_of, names)))


def as_block(host: str | None, prefix: str | None, pattern: str | None) -> Block:
    if host == DEFAULTS:
        raise InvalidInput(
            f'the host "{DEFAULTS}" holds the defaults and has no URLs; name a host', "invalid_host"
        )
    return Block(host_name(host) if host else None, *(storable(x) if x else None for x in (prefix, pattern)))
