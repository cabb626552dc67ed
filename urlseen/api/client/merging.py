"""Merging the calls of concurrent callers into one request, and giving each its own answer or error."""

import concurrent.futures
import contextlib
import functools
from typing import Any

import msgspec

from urlseen.api.client.batches import URLS_PER_REQUEST, Rows, ask_many
from urlseen.api.client.protocol import STORE_FULL, Future, Join, Merger, Plan, Service
from urlseen.api.client.steps import DoesNotFit, Steps, send, send_as_one, to_release
from urlseen.api.limits import MAX_CLAIMS
from urlseen.api.messages import (
    Claim,
    Claims,
    Done,
    Exchanged,
    FilterFull,
    InvalidInput,
    ItemError,
    Seen,
    ToClaim,
    TooLarge,
    Unavailable,
    UrlseenError,
)

# A larger call gains nothing from company, and would keep the others waiting.
_MOST_ROWS_TO_MERGE = 1000
# What a row holds in a column that its caller left out, where that is not null.
_DEFAULTS = {"priority": 0, "force": False, "delay_seconds": 0, "attempted": True}
_INTERRUPTED = "The request that carried this call was interrupted."


def _ask_together(path: str, service: Service, questions: list[tuple[str, Future]]) -> Plan[None]:
    for url, future in questions:
        if not isinstance(url, str):
            _settle(future, InvalidInput(f"A URL must be a str, not {type(url).__name__}."))
    questions = [question for question in questions if not question[1].done()]
    outcomes: list[bool | UrlseenError] = [Unavailable(_INTERRUPTED)] * len(questions)
    try:
        answers = yield from ask_many(service, path, Rows({"urls": [url for url, _ in questions]}))
        outcomes = [bool(flag) for flag in answers.flags]
        for invalid in answers.errors:
            outcomes[invalid.index] = _as_error(invalid)
    except UrlseenError as error:
        outcomes = [error] * len(questions)
    finally:
        for (_, future), outcome in zip(questions, outcomes, strict=True):
            _settle(future, outcome)


ABOUT_ONE_URL = {
    path: Merger(functools.partial(_ask_together, path)) for path in ("/seen", "/check", "/forget")
}


def exchange(service: Service, steps: Steps) -> Plan[Exchanged]:
    """Take steps that do not wait, in the company of other callers' steps where they can be merged."""
    rows, claim = steps.row_count, steps.claim
    has_own_terms = steps.release or (claim and (claim.max_per_host or claim.skip_hosts))
    if service.is_remote and (rows or claim) and rows <= _MOST_ROWS_TO_MERGE and not has_own_terms:
        answer: Exchanged | None = yield Join(_EXCHANGES, steps)
        if answer:
            return answer
    return (yield from send(service, steps))


def _exchange_together(service: Service, calls: list[tuple[Steps, Future]]) -> Plan[None]:
    """A caller who is answered with None sends its steps alone. None of them has been taken."""
    group = _Group()
    outcome: UrlseenError | None = Unavailable(_INTERRUPTED)
    unwanted: list[Claim] = []
    try:
        for steps, future in calls:
            if not group.admit(steps, future):
                _settle(future, None)
        if group.members:
            whole = yield from send_as_one(service, group.steps(), waits_for_room=len(group.members) == 1)
            unwanted = group.deal(whole)
    except DoesNotFit:
        outcome = None
    except UrlseenError as error:
        # These may be one caller's doing: a full store refuses an enqueue, and takes the other steps.
        may_be_one = isinstance(error, InvalidInput | FilterFull) or error.code == STORE_FULL
        outcome = None if may_be_one and len(group.members) > 1 else error
    finally:
        for _, future in calls:
            _settle(future, outcome)
    if unwanted:
        yield 0.0  # Lets the next group start.
        yield from _give_back(service, unwanted)


def _give_back(service: Service, claims: list[Claim]) -> Plan[None]:
    with contextlib.suppress(UrlseenError):  # Then their leases run out.
        yield from send(service, Steps(release=to_release([x.id for x in claims], attempted=False)))


def _undo_exchange(service: Service, answer: Exchanged | None) -> Plan[None]:
    if answer and answer.claim and answer.claim.claims:
        yield from _give_back(service, answer.claim.claims)


_EXCHANGES = Merger(_exchange_together, _undo_exchange)


class _Group:
    """The steps of several callers as those of one."""

    def __init__(self) -> None:
        self.members: list[tuple[Steps, Future]] = []
        self._row_count = 0
        self._limit = 0
        self._lease_seconds = 0.0

    def admit(self, steps: Steps, future: Future) -> bool:
        if future.done():
            # The caller has left. Its page is finished all the same, and would else be fetched again.
            steps = Steps(steps.enqueue, steps.done)
            if not steps.done:
                return False
        row_count = self._row_count + steps.row_count
        if row_count > URLS_PER_REQUEST:
            return False
        if claim := steps.claim:
            limit = self._limit + claim.limit
            if limit > MAX_CLAIMS or self._lease_seconds not in (0, claim.lease_seconds):
                return False
            self._limit, self._lease_seconds = limit, claim.lease_seconds
        self._row_count = row_count
        self.members.append((steps, future))
        return True

    def steps(self) -> Steps:
        return Steps(
            _concatenated([steps.enqueue for steps, _ in self.members if steps.enqueue]),
            _concatenated([steps.done for steps, _ in self.members if steps.done]),
            claim=ToClaim(self._limit, self._lease_seconds) if self._limit else None,
        )

    def deal(self, whole: Exchanged) -> list[Claim]:
        """Give each caller its part of the answer. Return the claims whose callers have left."""
        seen = whole.enqueue.seen if whole.enqueue else []
        assert isinstance(seen, list)
        errors = (whole.enqueue and whole.enqueue.errors) or []
        lost = set(whole.done.lost if whole.done else ())
        claims = whole.claim or Claims([], 0)
        row = dealt = 0
        for steps, future in self.members:
            own = Exchanged()
            if steps.enqueue:
                first, row = row, row + steps.enqueue.count
                own.enqueue = Seen(seen[first:row])
                if errors:
                    own.enqueue.errors = _errors_between(errors, first, row) or msgspec.UNSET
            if steps.done:
                ids = dict.fromkeys(steps.done.columns["ids"])
                own_lost = [id for id in ids if id in lost] if lost else []
                own.done = Done(len(ids) - len(own_lost), own_lost)
            taken = []
            if steps.claim:
                taken = claims.claims[dealt : dealt + steps.claim.limit]
                own.claim = Claims(taken, claims.unfinished, claims.next_due_seconds)
            if _settle(future, own):
                dealt += len(taken)
        return claims.claims[dealt:]


def _concatenated(parts: list[Rows]) -> Rows | None:
    if len(parts) <= 1:
        return parts[0] if parts else None
    columns: dict[str, list[Any]] = {name: [] for rows in parts for name in (*rows.columns, *rows.shared)}
    for name, column in columns.items():
        default = _DEFAULTS.get(name)
        for rows in parts:
            own = rows.columns.get(name)
            # The count guards the other callers' places against a list that has been changed since.
            if own is not None and len(own) != rows.count:
                raise DoesNotFit
            column += [rows.shared.get(name, default)] * rows.count if own is None else own
    return Rows(columns)


def _as_error(invalid: ItemError) -> InvalidInput:
    return (TooLarge if invalid.code == TooLarge.code else InvalidInput)(invalid.message, invalid.code)


def _errors_between(errors: list[ItemError], start: int, stop: int) -> list[ItemError]:
    return [ItemError(x.index - start, x.code, x.message) for x in errors if start <= x.index < stop]


def _settle(future: Future, outcome: object) -> bool:
    """Return whether the caller was still waiting."""
    if future.done():
        return False
    try:
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
    except concurrent.futures.InvalidStateError:
        return False  # Its thread was interrupted just now.
    return True
