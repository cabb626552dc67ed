"""The bodies that the page and record routes share."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from urlseen import InvalidInput, Match, Verdict
from urlseen.api import limits
from urlseen.api.messages import ItemError, message_of


class Verdicts(msgspec.Struct):
    seen: bool | msgspec.UnsetType = msgspec.UNSET
    match: Match | msgspec.UnsetType | None = msgspec.UNSET
    likely: Match | msgspec.UnsetType = msgspec.UNSET
    results: list[Verdict | None] | msgspec.UnsetType = msgspec.UNSET
    errors: list[ItemError] | msgspec.UnsetType = msgspec.UNSET


class Ids(msgspec.Struct, forbid_unknown_fields=True):
    ids: Annotated[list[str], Meta(max_length=limits.MAX_BATCH)]


class ForgottenIds(msgspec.Struct):
    forgotten: int


def as_verdicts(answers: Sequence[Verdict | InvalidInput], alone: bool) -> Verdicts:
    """Return the reply to a batch, or to one item that was sent `alone`, whose refusal fails the request."""
    if alone:
        if isinstance(answers[0], InvalidInput):
            raise answers[0]
        return Verdicts(answers[0].seen, answers[0].match, answers[0].likely or msgspec.UNSET)
    errors = [
        ItemError(index, answer.code, message_of(answer))
        for index, answer in enumerate(answers)
        if isinstance(answer, InvalidInput)
    ]
    results = [answer if isinstance(answer, Verdict) else None for answer in answers]
    return Verdicts(results=results, errors=errors or msgspec.UNSET)
