"""Moving entries to another host's record, once a group has been made or dissolved.

This is the one change that concerns two hosts. The entries are written to their new host first, with a note
of their numbers, so that a move which is cut short loses none, and takes none twice when it is repeated.
"""

import functools
from collections.abc import Sequence

from urlseen.core.queue.steps import OpenStep, Queue
from urlseen.frontier import chunks, keys
from urlseen.frontier.chunks import Need
from urlseen.frontier.entries import SLICE, SLICE_BYTES, Arrival, Entry, size_of
from urlseen.frontier.open_host import OpenHost
from urlseen.frontier.policy import is_within
from urlseen.frontier.step import Step
from urlseen.frontier.storage import VERSION_BYTES, Span
from urlseen.urls.rules.hosts import GROUP, host_of

_HOSTS_AT_ONCE = 100


def move_some(queue: Queue) -> bool:
    """Move a slice of entries, and say whether there were any to move."""
    [marks] = queue.records.marks([Span.under(keys.MOVING, _HOSTS_AT_ONCE)])
    if not marks:
        return False
    with queue.step() as leaving:
        sources = leaving.touch([mark[1:].decode() for mark in marks])
        moving = [source for source in sources if source.is_moving]
        taken = _take_out(leaving, moving)
        arriving = OpenStep(queue.records, queue.known, leaving.moment)
        targets = _put_in(arriving, moving, taken, leaving.payloads(taken))
        # Read after the targets: if another server has moved these meanwhile, its note may be gone.
        stored = queue.records.get([source.key for source in moving])
        if [(x or b"")[:VERSION_BYTES] for x in stored] != [source.version for source in moving]:
            return True
        for source, entry in taken:
            source.discard(entry)
        for source in moving:
            source.record.done, source.record.spent, source.record.settings = 0, 0, None
            source.record.last_error, source.record.trouble, source.record.rests = "", None, []
        if queue.write(arriving, "instruct"):
            return True
        emptied = {source.name for source in moving} - queue.write(leaving, "instruct")
    queue.apply(functools.partial(_forget_notes, targets, emptied), "drain")
    return True


def _take_out(step: Step, sources: Sequence[OpenHost]) -> list[tuple[OpenHost, Entry]]:
    share = SLICE // max(len(sources), 1)
    chunks.fill(step.records, [Need(source, pile, share) for source in sources for pile in range(4)])
    taken, size = [], 0
    for source in sources:
        for index, pile in enumerate(source.record.piles):
            while pile.items and size < SLICE_BYTES:
                taken.append((source, entry := source.take(index, pile.items[-1])))
                size += size_of(entry)
    return taken


def _put_in(
    step: Step, sources: Sequence[OpenHost], taken: Sequence[tuple[OpenHost, Entry]], payloads: Sequence[str]
) -> list[str]:
    """Return the hosts that get something."""
    home_of = step.moment.groups.home_of
    homes = [home_of(_own_name(source.name, entry)) for source, entry in taken]
    targets = list({*homes, *(home_of(source.name) for source in sources)})
    step.touch(targets)
    for source in sources:
        if source.name not in (target := step.hosts[home_of(source.name)]).record.moved_in:
            _inherit(target, source)
    arrivals = []
    noted = {(x, name): set(some) for x in targets for name, some in step.hosts[x].record.moved_in.items()}
    for (source, entry), home, payload in zip(taken, homes, payloads, strict=True):
        if entry.number not in noted.get((home, source.name), ()):
            step.hosts[home].record.moved_in.setdefault(source.name, []).append(entry.number)
            arrivals.append(Arrival(home, entry.unclaimed(payload), is_named=True))
    step.admit(arrivals)
    return targets


def _own_name(source: str, entry: Entry) -> str:
    return own if source.startswith(GROUP) and is_within(own := host_of(entry.url), source) else source


def _inherit(target: OpenHost, source: OpenHost) -> None:
    ours, theirs = target.record, source.record
    ours.moved_in[source.name] = []
    ours.done, ours.spent = ours.done + theirs.done, ours.spent + theirs.spent
    ours.last_error, ours.rests = ours.last_error or theirs.last_error, max(ours.rests, theirs.rests)
    if settings := theirs.settings:
        target.settings().take_care(settings.suggested | settings.own, settings.paused_until)
    target.apply_settings()


def _forget_notes(targets: list[str], sources: set[str], step: Step) -> None:
    for host in step.touch(targets):
        host.record.moved_in = {name: x for name, x in host.record.moved_in.items() if name not in sources}
