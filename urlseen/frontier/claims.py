"""From a worker's requests to a step of the queue, and from that step's outcome to answers."""

import itertools
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import UNSET, Raw
from msgspec.structs import replace

from urlseen.api.messages import Claim, Claims, InvalidInput, ToClaim, ToExtend, ToFinish, ToRelease
from urlseen.frontier import payloads
from urlseen.frontier.arrivals import one_each
from urlseen.frontier.entries import SLICE, Entries, Entry, Outcome, Settlement, Want
from urlseen.urls.rules.hosts import host_name

_MAX_ERROR_CHARACTERS = 2000
# The interval settles where about two visits in three find a change.
_FACTORS = {True: 0.8, False: 1.5, None: 0.0}


def finishing(request: ToFinish) -> Settlement:
    count = len(request.ids)
    settlement = Settlement("done", request.ids, payloads=_payloads(request))
    if request.again_seconds is not None:
        again: list[float | None] = one_each("again_seconds", request.again_seconds, count, "id")
        settlement.again = [-1.0 if seconds is None else seconds for seconds in again]
    if request.changed is not None:
        changed: list[bool | None] = one_each("changed", request.changed, count, "id")
        settlement.factors = [_FACTORS[flag] for flag in changed]
    if any(
        seconds >= 0 and factor for seconds, factor in zip(settlement.again, settlement.factors, strict=False)
    ):
        raise InvalidInput(
            'give "again_seconds" or "changed" for a claim, not both: "changed" picks the interval'
        )
    return _once_each(settlement)


def releasing(request: ToRelease) -> Settlement:
    error = storable((request.error or "")[:_MAX_ERROR_CHARACTERS])
    values = (request.delay_seconds, error, request.attempted, request.fail, request.host_delay_seconds)
    return _once_each(Settlement("release", request.ids, *values, _payloads(request)))


def extending(request: ToExtend) -> Settlement:
    return _once_each(Settlement("extend", request.ids, request.lease_seconds))


def wanting(request: ToClaim) -> Want:
    skipped = [_as_queued(host) for host in request.skip_hosts]
    return Want(
        request.limit,
        request.lease_seconds,
        request.max_per_host or request.limit,
        skipped,
        secrets.token_hex(4),
    )


def exchange(
    entries: Entries, settlements: Sequence[Settlement], wants: Sequence[Want], max_attempts: int
) -> Outcome:
    """Settle, then claim. Those who each want one URL on the same terms share a claim."""
    runs = [list(run) for _, run in itertools.groupby(wants, _terms)] if len(wants) > 1 else []
    if not runs or len(runs) == len(wants):
        return _exchange(entries, settlements, wants, max_attempts)
    shared = [
        run[0] if len(run) == 1 else replace(run[0], limit=len(run), max_per_host=len(run)) for run in runs
    ]
    outcome = _exchange(entries, settlements, shared, max_attempts)
    dealt: list[list[Entry]] = []
    for run, claimed in zip(runs, outcome.claimed, strict=True):
        dealt += [claimed] if len(run) == 1 else (claimed[n : n + 1] for n in range(len(run)))
    return replace(outcome, claimed=dealt)


def _terms(want: Want) -> object:
    return want.lease_seconds if want.limit == 1 and not want.skip_hosts else object()


def _exchange(
    entries: Entries, settlements: Sequence[Settlement], wants: Sequence[Want], max_attempts: int
) -> Outcome:
    """One step, unless there is more than a slice to settle."""
    if sum(len(settlement.ids) for settlement in settlements) <= SLICE:
        return entries.exchange(settlements, wants, max_attempts)
    settled = [
        [
            flag
            for part in _slices(settlement)
            for flag in entries.exchange([part], [], max_attempts).settled[0]
        ]
        for settlement in settlements
    ]
    return replace(entries.exchange([], wants, max_attempts), settled=settled)


def tally(settlement: Settlement, applied: Sequence[bool]) -> tuple[int, list[str]]:
    """Return how many claims were settled, and the ids that were no longer held."""
    lost = [storable(id) for id, is_held in zip(settlement.ids, applied, strict=True) if not is_held]
    return len(applied) - len(lost), lost


def answer(entries: list[Entry], outcome: Outcome, read_payload: Callable[[str], Any]) -> Claims:
    entries.sort(key=lambda entry: (-entry.priority, entry.number))
    claims = [
        Claim(
            f"{x.number}.{x.token}", x.url, read_payload(x.payload), x.attempts, x.priority, x.visit, x.host
        )
        for x in entries
    ]
    return Claims(claims, outcome.unfinished, outcome.next_due_seconds)


def storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _as_queued(host: str) -> str:
    try:
        return host_name(host)
    except InvalidInput:
        return storable(host)  # No URL has it, so skipping it does no harm.


def _payloads(request: ToFinish | ToRelease) -> list[str]:
    if request.payload is not UNSET:
        if request.payloads is not None:
            raise InvalidInput('give "payload" for all ids or "payloads" for each, not both')
        payloads.require_sizes([request.payload])
        return [payloads.stored(request.payload)] * len(request.ids)
    if request.payloads is None:
        return []
    payloads.require_sizes(request.payloads)
    each: list[Raw] = one_each("payloads", request.payloads, len(request.ids), "id")
    return list(map(payloads.stored, each))


def _once_each(settlement: Settlement) -> Settlement:
    if len(set(settlement.ids)) == len(settlement.ids):
        return settlement
    return _part(settlement, list({id: index for index, id in enumerate(settlement.ids)}.values()))


def _slices(settlement: Settlement) -> Iterator[Settlement]:
    indexes = range(len(settlement.ids))
    return (_part(settlement, indexes[start : start + SLICE]) for start in indexes[::SLICE])


def _part(settlement: Settlement, indexes: Sequence[int]) -> Settlement:
    lists = {name: getattr(settlement, name) for name in ("ids", "payloads", "again", "factors")}
    return replace(settlement, **{name: [each[x] for x in indexes] for name, each in lists.items() if each})
