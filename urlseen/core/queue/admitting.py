"""Bringing entries and saved hosts into a queue."""

import functools
import itertools
import operator
from collections.abc import Sequence

from msgspec.structs import replace

from urlseen.api import limits
from urlseen.api.messages import TooLarge
from urlseen.api.operating import Block
from urlseen.core.queue import walking
from urlseen.core.queue.steps import Queue, slices, tries
from urlseen.frontier.entries import SLICE, Arrival
from urlseen.frontier.hosts import SavedHost
from urlseen.frontier.open_host import Moment
from urlseen.frontier.policy import Lists, Policy
from urlseen.frontier.step import Step
from urlseen.frontier.storage import Purpose
from urlseen.urls.rules.hosts import DEFAULTS

_host, _key = operator.attrgetter("host"), operator.attrgetter("key")


def admit(queue: Queue, arrivals: Sequence[Arrival], purpose: Purpose = "fill") -> None:
    """Store entries in their hosts' records. One that has a ticket is stored once, by whoever comes first."""
    if len(arrivals) > SLICE:
        arrivals = sorted(arrivals, key=_host)  # So that few hosts are written twice.
    for some in slices(arrivals, lambda x: len(x.entry.url) + len(x.entry.payload)):
        _admit_slice(queue, some, purpose)


def take_leftovers(queue: Queue, purpose: Purpose = "fill") -> bool:
    """Admit what an enqueue has left in the inbox, or a failover has undone. Say whether there was any."""
    found = False
    for arrivals in queue.inbox.leftovers() if queue.inbox else ():
        admit(queue, arrivals, purpose)
        found = True
    return found


def adopt_hosts(queue: Queue, saved: Sequence[SavedHost]) -> None:
    def adopt(some: Sequence[SavedHost], step: Step) -> None:
        for host, each in zip(step.touch([each.name for each in some]), some, strict=True):
            host.adopt(each)

    def adopt_defaults(each: SavedHost, policy: Policy, moment: Moment) -> None:
        assert each.settings
        policy.defaults.adopt(each.settings)
        policy.begin_review(moment.stamp)

    for each in saved:
        if each.name == DEFAULTS and each.settings and not each.settings.is_blank(0):
            queue.change_policy(functools.partial(adopt_defaults, each))
    for some in slices([x for x in saved if x.name != DEFAULTS], lambda x: len(x.last_error)):
        queue.apply(functools.partial(adopt, some), "fill")


def copy_rules(source: Queue, target: Queue) -> None:
    """Give a queue another's groups, blocks and host settings, where it has none of its own."""
    lists = source.rulebook().lists
    add_to_lists(target, lists.blocks, lists.groups)
    hosts = walking.hosts(source.records, walking.names(source.records))
    saved = (SavedHost(name, record.settings) for name, record in hosts if record.settings)
    adopt_hosts(target, [SavedHost(DEFAULTS, source.moment().policy.defaults)])
    while some := list(itertools.islice(saved, SLICE)):
        adopt_hosts(target, some)


def add_to_lists(queue: Queue, blocks: Sequence[Block] = (), groups: Sequence[str] = ()) -> None:
    def add(lists: Lists, policy: Policy, moment: Moment) -> None:
        if new_groups := set(groups) - set(lists.groups):
            policy.begin_review(moment.stamp, f"*.{min(new_groups)}" if len(new_groups) == 1 else "")
        lists.blocks = sorted(
            {*lists.blocks, *blocks}, key=lambda x: (x.host or "", x.prefix or "", x.pattern or "")
        )
        lists.groups = sorted({*lists.groups, *groups})

    if blocks or groups:
        queue.change_lists(add)


def require_room_in_lists(queue: Queue, blocks: Sequence[Block] = (), groups: Sequence[str] = ()) -> None:
    lists = queue.rulebook().lists
    if blocks and len({*lists.blocks, *blocks}) > limits.MAX_BLOCKS:
        raise TooLarge(f"a filter may have {limits.MAX_BLOCKS:,} blocks; lift some, or pause the host")
    if groups and len({*lists.groups, *groups}) > limits.MAX_GROUPS:
        raise TooLarge(f'a filter may have {limits.MAX_GROUPS:,} groups; make one with group_by "domain"')


def _admit_slice(queue: Queue, arrivals: Sequence[Arrival], purpose: Purpose) -> None:
    forced: dict[str, set[bytes]] = {}
    for arrival in arrivals:
        if arrival.is_forced:
            forced.setdefault(arrival.host, set()).add(arrival.entry.key)
    found, left, is_outdated = walking.locate(queue.records, forced, _key), arrivals, False
    for _ in tries():
        with queue.step(map(_host, left)) as step:
            step.bring_to_hand(found)
            step.admit(left)
            refused = queue.write(step, purpose)
        is_outdated |= step.first.policy != step.last.policy
        left = [arrival for arrival in left if arrival.host in refused]
        if left and queue.inbox:
            left = queue.inbox.untaken(left)
        if not left:
            break
        found = {name: where for name, where in found.items() if name in refused}
    if is_outdated:
        queue.apply(functools.partial(_catch_up_with_policy, arrivals), "instruct")


def _catch_up_with_policy(arrivals: Sequence[Arrival], step: Step) -> None:
    """The policy changed during the step, so a review or a snapshot may have passed these hosts already."""
    for host, arrival in zip(step.touch([x.host for x in arrivals]), arrivals, strict=True):
        if step.moment.is_taped:
            step.moment.stamp += 1
            host.tape(replace(arrival.entry, number=step.moment.stamp))
