"""Hosts as users see and set them."""

import heapq
import itertools
from collections.abc import Iterator

from msgspec import UNSET

from urlseen.api.messages import Host, HostChange, HostOrder, HostPage, InvalidInput, ToListHosts
from urlseen.frontier.entries import FAILED, SCHEDULED, claimed, pending
from urlseen.frontier.hosts import HostEdit, HostRecord
from urlseen.stores.base import FilterData
from urlseen.urls.rules.hosts import DEFAULTS, host_name

_SETTINGS = [name for name in HostChange.__struct_fields__ if name != "suggested"]


class HostSettings:
    def __init__(self, data: FilterData, max_attempts: int) -> None:
        self._hosts, self._entries, self._max_attempts = data.hosts, data.entries, max_attempts

    def get(self, host: str) -> Host:
        now = self._now()
        record, defaults = self._hosts.get([host_name(host), DEFAULTS])
        return _described(record, defaults, now)

    def change(self, host: str, change: HostChange) -> Host:
        given = {name: value for name in _SETTINGS if (value := getattr(change, name)) is not UNSET}
        if (revisit := given.get("revisit_seconds")) and revisit[0] > revisit[1]:
            raise InvalidInput("revisit_seconds is [least, most], and the least is more than the most")
        edit = HostEdit(host_name(host), change.suggested, {}, [])
        if "paused" in given and given["paused"] is not True:
            edit.pause = float(given["paused"] or 0)
            given["paused"] = False if given["paused"] is False else None
        edit.values = {name: value for name, value in given.items() if value is not None}
        edit.cleared = [name for name, value in given.items() if value is None]
        return self._edit([edit])

    def clear(self, host: str) -> Host:
        return self._edit(
            [HostEdit(host_name(host), suggested, {}, _SETTINGS, 0.0) for suggested in (False, True)]
        )

    def page(self, request: ToListHosts) -> HostPage:
        hosts = self.listed(request.sort, request.search, request.limit + 1, request.after)
        if len(hosts) <= request.limit:
            return HostPage(hosts, None)
        last = hosts[-2]
        return HostPage(
            hosts[:-1], f"{0 if request.sort == 'host' else getattr(last, request.sort)}:{last.host}"
        )

    def listed(self, sort: HostOrder, search: str, limit: int | None, after: str | None = None) -> list[Host]:
        """By name this reads only as far as it must. By a count it reads every host, a slice at a time."""
        count, has_name, name = (after or "0").partition(":")
        if after and not (
            has_name and count.isascii() and count.isdigit() and len(count) < 20 and name.isascii()
        ):
            raise InvalidInput("`after` must be the `next` of an earlier page")
        now, search = self._now(), search.lower()
        records = (x for x in self._scan(name if after and sort == "host" else None) if search in x.name)

        def rank(record: HostRecord) -> tuple[int, str]:
            return -_count(record, sort), record.name

        if sort == "host":
            chosen = list(itertools.islice(records, limit))
        else:
            later = (x for x in records if not after or rank(x) > (-int(count), name))
            chosen = sorted(later, key=rank) if limit is None else heapq.nsmallest(limit, later, key=rank)
        [defaults] = self._hosts.get([DEFAULTS])
        return [_described(record, defaults, now) for record in chosen]

    def _scan(self, after: str | None) -> Iterator[HostRecord]:
        while records := self._hosts.scan(after):
            yield from (record for record in records if record.name != DEFAULTS)
            after = records[-1].name

    def _edit(self, edits: list[HostEdit]) -> Host:
        is_reviewing = self._hosts.edit(edits)
        while is_reviewing and edits[0].name == DEFAULTS:
            is_reviewing = self._hosts.edit([])
        return self.get(edits[0].name)

    def _now(self) -> float:
        return self._entries.totals(self._max_attempts).now  # Also brings the states up to date.


def _count(host: HostRecord, name: str) -> int:
    if name == "pending":
        return pending(host.counts, host.held)
    if name == "claimed":
        return claimed(host.counts)
    return {
        "scheduled": host.counts[SCHEDULED],
        "held": host.held,
        "failed": host.counts[FAILED],
        "done": host.done,
    }[name]


def _described(host: HostRecord, defaults: HostRecord, now: float) -> Host:
    rules = host.rules(defaults)
    free_at, (least, most) = host.free_at(rules), rules.revisit
    is_pausing = host.paused_until > now
    return Host(
        host=host.name,
        delay_seconds=float(rules.delay),
        max_claims=rules.slots,
        budget=rules.budget,
        paused=rules.paused or max(rules.paused_until - now, 0.0) or False,
        revisit_seconds=(float(least), float(most)),
        own=[name for name in _SETTINGS if name in host.own or (name == "paused" and is_pausing)],
        pending=_count(host, "pending"),
        claimed=_count(host, "claimed"),
        scheduled=host.counts[SCHEDULED],
        held=host.held,
        failed=host.counts[FAILED],
        done=host.done,
        last_error=host.last_error or None,
        next_claim_seconds=None if free_at is None else max(free_at - now, 0.0),
    )
