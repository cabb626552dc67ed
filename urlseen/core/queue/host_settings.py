"""Hosts as users see and set them."""

import functools
import heapq
import itertools
import math

from msgspec import UNSET

from urlseen.api.messages import InvalidInput
from urlseen.api.operating import Host, HostChange, HostPage, HostState, ToListHosts
from urlseen.core.queue import admitting, upkeep, walking
from urlseen.core.queue.steps import Queue
from urlseen.frontier import keys
from urlseen.frontier.hosts import HostEdit, HostRecord, HostSettings, Rules
from urlseen.frontier.open_host import Moment, state_prefix
from urlseen.frontier.policy import Lists, Policy
from urlseen.frontier.step import Step
from urlseen.frontier.storage import Counts, Purpose
from urlseen.urls.rules.hosts import DEFAULTS, GROUP, host_name, host_of

_SETTINGS = [name for name in HostChange.__struct_fields__ if name != "suggested"]


def get(queue: Queue, host: str) -> Host:
    """A host that is part of a group gives the group."""
    name = host_name(host)
    upkeep.catch_up(queue)
    moment = queue.moment()
    if name == DEFAULTS:
        return _described(name, HostRecord(settings=moment.policy.defaults), moment)
    home = moment.groups.home_of(name)
    name = name if name.startswith(GROUP) and not home.startswith(GROUP) else home
    return _described(name, dict(walking.hosts(queue.records, [name])).get(name, HostRecord()), moment)


def change(queue: Queue, host: str, request: HostChange) -> Host:
    name = host_name(host)
    given = {which: value for which in _SETTINGS if (value := getattr(request, which)) is not UNSET}
    if (revisit := given.get("revisit_seconds")) and revisit[0] > revisit[1]:
        raise InvalidInput("revisit_seconds is [least, most], and the least is more than the most")
    edit = HostEdit(request.suggested, {}, [])
    if "paused" in given and given["paused"] is not True:
        edit.pause = float(given["paused"] or 0)
        given["paused"] = False if given["paused"] is False else None
    edit.values = {which: value for which, value in given.items() if value is not None}
    edit.cleared = [which for which, value in given.items() if value is None]
    is_new_group = name.startswith(GROUP) and not queue.moment().groups.home_of(name).startswith(GROUP)
    if is_new_group:
        if request.suggested:
            raise InvalidInput(f"only an operator makes a group such as {name}; suggest for one host")
        admitting.require_room_in_lists(queue, groups=[name.removeprefix(GROUP)])
        admitting.add_to_lists(queue, groups=[name.removeprefix(GROUP)])
    _edit(queue, name, [edit])
    if is_new_group:
        upkeep.place_all(queue)
    return get(queue, name)


def clear(queue: Queue, host: str) -> Host:
    """Clearing a group also dissolves it."""

    def dissolve(lists: Lists, policy: Policy, moment: Moment) -> None:
        lists.groups = [domain for domain in lists.groups if GROUP + domain != name]
        policy.begin_review(moment.stamp, name)

    name = host_name(host)
    is_group = name.startswith(GROUP) and name.removeprefix(GROUP) in queue.rulebook().lists.groups
    if queue.moment().groups.home_of(name) == name or not name.startswith(GROUP):
        _edit(queue, name, [HostEdit(suggested, {}, _SETTINGS, 0.0) for suggested in (False, True)])
    if is_group:
        queue.change_lists(dissolve)
        upkeep.place_all(queue)
    return get(queue, name)


def page(queue: Queue, request: ToListHosts) -> HostPage:
    """By name this reads only as far as it must. By a count it reads every host in the state asked for."""
    count, has_name, last = (request.after or "0").partition(":")
    if request.after and not (
        has_name and count.isascii() and count.isdigit() and len(count) < 20 and last.isascii()
    ):
        raise InvalidInput("`after` must be the `next` of an earlier page")
    upkeep.catch_up(queue)
    moment, state, sort, search = queue.moment(), request.state, request.sort, _searched(request.search)
    prefix = state_prefix(state) if state and state != "ready" else keys.NAMED
    home = moment.groups.home_of(search) if search else ""
    names = walking.names(queue.records, prefix, last if request.after and sort == "host" else None)
    hosts = walking.hosts(queue.records, (name for name in names if search in name or name == home))
    if state:
        hosts = (x for x in hosts if x[1].state(moment.rules_of(x[1]), moment.now) == state)

    def rank(host: tuple[str, HostRecord]) -> tuple[int, str]:
        return 0 if sort == "host" else -getattr(Counts(*host[1].counts()), sort), host[0]

    if sort == "host":
        chosen = list(itertools.islice(hosts, request.limit + 1))
    else:
        later = (x for x in hosts if not request.after or rank(x) > (-int(count), last))
        chosen = heapq.nsmallest(request.limit + 1, later, key=rank)
    shown = [_described(*host, moment) for host in chosen[: request.limit]]
    if len(chosen) <= request.limit:
        return HostPage(shown, None)
    return HostPage(shown, f"{-rank(chosen[-2])[0]}:{chosen[-2][0]}")


def _searched(text: str) -> str:
    """People paste URLs, and type names that are stored in Punycode."""
    text = text.strip().lower()
    return host_of(text if "://" in text else "" if text.isascii() else f"https://{text}") or text


def _edit(queue: Queue, name: str, edits: list[HostEdit]) -> None:
    def edit_defaults(policy: Policy, moment: Moment) -> None:
        before = HostSettings(
            dict(policy.defaults.own), dict(policy.defaults.suggested), policy.defaults.paused_until
        )
        for edit in edits:
            policy.defaults.edit(edit, moment.now)
        if policy.defaults != before:
            policy.begin_review(moment.stamp)

    purpose: Purpose = "drain" if all(edit.suggested for edit in edits) else "instruct"
    if name == DEFAULTS:
        queue.change_policy(edit_defaults, purpose)
        upkeep.place_all(queue)
    else:
        queue.apply(functools.partial(_edit_host, name, edits), purpose)


def _edit_host(name: str, edits: list[HostEdit], step: Step) -> None:
    [host], now = step.touch([step.moment.groups.home_of(name)]), step.moment.now
    for edit in edits:
        if (
            edit.suggested and edit.pause != 0 and host.name != name
        ):  # The group's other hosts may ask for more.
            host.settings().take_care(edit.values, now + edit.pause if edit.pause else 0.0)
        else:
            host.settings().edit(edit, now)
        if edit.pause == 0 and not edit.suggested:
            host.record.trouble = None
    host.apply_settings()


def _described(name: str, record: HostRecord, moment: Moment) -> Host:
    rules, now, settings = moment.rules_of(record), moment.now, record.settings or HostSettings()
    free_at, (least, most), state = record.free_at(rules), rules.revisit, record.state(rules, now)
    pending, claimed, scheduled, held, failed, done = record.counts()
    return Host(
        host=name,
        delay_seconds=float(rules.delay),
        max_claims=rules.slots,
        budget=rules.budget,
        paused=rules.paused or max(rules.paused_until - now, 0.0) or False,
        revisit_seconds=(float(least), float(most)),
        own=[x for x in _SETTINGS if x in settings.own or (x == "paused" and settings.paused_until > now)],
        pending=pending,
        claimed=claimed,
        scheduled=scheduled,
        held=held,
        failed=failed,
        done=done,
        last_error=record.last_error or None,
        next_claim_seconds=None if free_at == math.inf else max(free_at - now, 0.0),
        state=state,
        reason=_reason(state, record, rules, now),
    )


def _reason(state: HostState, record: HostRecord, rules: Rules, now: float) -> str | None:
    if state == "paused":
        return (
            "paused until further notice"
            if rules.paused
            else f"paused for {rules.paused_until - now:.0f} s more"
        )
    if record.trouble:
        errors = "1 error" if record.trouble.errors == 1 else f"{record.trouble.errors} errors in a row"
        return f"{errors}: {record.last_error}" if record.last_error else errors
    if state == "over_budget":
        return f"{record.spent:,} URLs were tried, and its budget is {rules.budget:,}"
    if state == "resting":
        return (
            "every slot is claimed"
            if record.free_at(rules) == math.inf
            else f"its delay is {rules.delay:g} s"
        )
    return None
