"""Settling claims and making new ones."""

import contextlib
import random
import time
from collections.abc import Sequence
from typing import NamedTuple

from urlseen.api import limits
from urlseen.api.messages import Claims, UrlseenError
from urlseen.core.queue import admitting, upkeep, walking
from urlseen.core.queue.steps import OpenStep, Queue, slices, tries
from urlseen.frontier import claims, keys
from urlseen.frontier.chunks import Whereabouts
from urlseen.frontier.entries import SLICE, Order, Want
from urlseen.frontier.step import Step, void_key
from urlseen.frontier.storage import Change, Span, Survey
from urlseen.frontier.turns import Claiming, Turns, room_in_answer

# After a refused write, a server looks so many times as far for hosts, and starts at a random one.
_CONTENDED_SECONDS, _WIDER = 1.0, 8
_NEXT = [Span.under(letter, 1) for letter in (keys.READY, keys.WAKES, keys.CHORE, keys.MOVING)]


class _Outlook(NamedTuple):
    counts: Sequence[int]
    unfinished: int
    next_due_seconds: float | None
    has_chores: bool = False


def exchange(queue: Queue, orders: Sequence[Order], wants: Sequence[Want]) -> list[Claims]:
    """Settle, then claim. Each order learns whether it was applied."""
    parts = list(slices(orders, _size_of))
    with_claims = parts.pop() if wants and parts else ()
    for some in parts:
        settle(queue, some)
    answers = _claim(queue, with_claims, wants) if wants else []
    with contextlib.suppress(UrlseenError):  # The callers have what they came for.
        upkeep.after_exchange(queue)
    return answers


def settle(queue: Queue, orders: Sequence[Order], found: dict[str, Whereabouts] | None = None) -> None:
    """Apply a slice of orders. `found` says where their entries are, if that is known."""
    _settle(queue, orders, found or {})
    _settle_in_chunks(queue, orders)


def _settle(queue: Queue, orders: Sequence[Order], found: dict[str, Whereabouts]) -> None:
    is_operators = any(order.token is None for order in orders)
    for _ in tries():
        with queue.step([order.host for order in orders]) as step:
            step.bring_to_hand(found)
            step.settle(orders)
            refused = queue.write(step, "instruct" if is_operators else "drain")
        if not (orders := [order for order in orders if order.host in refused]):
            return
        found = {name: where for name, where in found.items() if name in refused}


def _settle_in_chunks(queue: Queue, orders: Sequence[Order]) -> None:
    if late := [order for order in orders if order.may_be_in_chunk]:
        needles: dict[str, set[bytes]] = {}
        for order in late:
            needles.setdefault(order.host, set()).add(keys.NUMBER.pack(order.number))
        _settle(queue, late, walking.locate(queue.records, needles, lambda x: keys.NUMBER.pack(x.number)))


def _claim(queue: Queue, orders: Sequence[Order], wants: Sequence[Want]) -> list[Claims]:
    claimings = list(map(Claiming, wants))
    if any(want.void_tokens for want in wants):
        queue.apply(lambda step: _void(step, wants), "drain")
    step = _claim_step(queue, orders, claimings)
    _settle_in_chunks(queue, orders)
    outlook = _Outlook((), 1, 0.0)
    try:
        outlook = _finish_claims(queue, claimings, step)
    except UrlseenError:
        if not (orders or any(claiming.claims for claiming in claimings)):
            raise
    return [Claims(claims.shown(x.claims), outlook.unfinished, outlook.next_due_seconds) for x in claimings]


def _finish_claims(queue: Queue, claimings: Sequence[Claiming], step: OpenStep) -> _Outlook:
    deadline = time.monotonic() + _CONTENDED_SECONDS
    while short := [x for x in claimings if x.is_cut_short and (not x.claims or time.monotonic() < deadline)]:
        step = _claim_step(queue, (), short)
    outlook = _outlook(step, step.last.survey)
    if outlook.has_chores:
        upkeep.place_some(queue)
    if queue.inbox and not any(claiming.claims for claiming in claimings):
        if admitting.take_leftovers(queue):
            step = _claim_step(queue, (), claimings)
        elif outlook.unfinished:
            return outlook
        # The job is over only if nothing was unfinished before the inbox was read, or was finished since.
        before, outlook = outlook, _outlook(step, queue.records.survey(_NEXT))
        if not outlook.unfinished and before.counts != outlook.counts:
            return outlook._replace(unfinished=1)
    return outlook


def _claim_step(queue: Queue, orders: Sequence[Order], claimings: Sequence[Claiming]) -> OpenStep:
    """Settle all the orders, and claim up to a slice."""
    for _ in tries():
        before = [len(claiming.claims) for claiming in claimings]
        ready, spread = _first_hosts(queue, sum([claiming.room for claiming in claimings]))
        with queue.step([order.host for order in orders], [ready, *_NEXT[1:]]) as step:
            _serve(step, ready, spread, orders, claimings)
            refused = queue.write(step, "drain", _NEXT)
        if not refused:
            break
        for claiming, first in zip(claimings, before, strict=True):
            claiming.undo(refused, first)
        orders = [order for order in orders if order.host in refused]
        if not orders and all(claiming.claims or not claiming.is_cut_short for claiming in claimings):
            break
    return step


def _first_hosts(queue: Queue, room: int) -> tuple[Span, float]:
    if time.monotonic() < queue.refused_at + _CONTENDED_SECONDS:
        return Span.under(keys.READY, min(_WIDER * max(room, _WIDER), 2 * SLICE)), random.random()
    return Span.under(keys.READY, min(room, SLICE) + 1), 0.0


def _serve(
    step: OpenStep, ready: Span, spread: float, orders: Sequence[Order], claimings: Sequence[Claiming]
) -> None:
    assert step.first.survey
    marks, wakes, chores, _ = step.first.survey.marks
    if any(keys.time_in(mark) <= step.moment.now for mark in wakes + chores):
        upkeep.bring_in(step)
    step.settle(orders)
    turns, room = Turns(step, ready, marks, spread), sum([claiming.room for claiming in claimings])
    size = sum([claiming.size for claiming in claimings])
    for claiming in claimings:
        room, size_before = room - claiming.room, claiming.size
        turns.serve(claiming, room, room_in_answer(size))
        size += claiming.size - size_before
    for (_, entry), payload in zip(turns.taken, step.payloads(turns.taken), strict=True):
        entry.payload = payload


def _outlook(step: Step, survey: Survey | None) -> _Outlook:
    assert survey
    now = step.moment.now
    ready, wakes, chores, moving = survey.marks
    unfinished = survey.counts.pending + survey.counts.claimed
    has_chores = bool(moving or step.moment.policy.review)
    if has_chores or any(keys.time_in(mark) <= now for mark in wakes + chores):
        # The next slice may bring work, so the job is not over yet.
        return _Outlook(survey.counts[:-1], max(unfinished, 1), 0.0, has_chores)
    return _Outlook(
        survey.counts[:-1], unfinished, 0.0 if ready else keys.time_in(wakes[0]) - now if wakes else None
    )


def _void(step: Step, wants: Sequence[Want]) -> None:
    """Note that these tokens' claims reached nobody, until well after their leases end."""
    step.others.append(change := Change(keys.POLICY))
    for want in wants:
        until = keys.TIME.pack(step.moment.now + want.lease_seconds + limits.MAX_LEASE_SECONDS)
        for key in map(void_key, want.void_tokens):
            change.values[key] = until
            change.added.append(keys.VOID + until + key)


def _size_of(order: Order) -> int:
    settlement = order.settlement
    return len(settlement.error) + (len(settlement.payloads[order.index]) if settlement.payloads else 0)
