"""From a worker's requests to settlements and wants, and from what came of those to answers."""

import hashlib
import re
import secrets
from collections.abc import Sequence

from msgspec import UNSET, Raw

from urlseen.api.limits import MAX_ERROR_CHARACTERS
from urlseen.api.messages import Claim, InvalidInput, ToClaim, ToExtend, ToFinish, ToRelease
from urlseen.frontier import payloads
from urlseen.frontier.arrivals import one_each
from urlseen.frontier.entries import Entry, Order, Settlement, Want
from urlseen.urls.rules.hosts import host_name

_TOKEN_BYTES = 6
_MOST_VOID_TRIES = 100
_CLAIM_ID = re.compile(r"([0-9a-f]{1,15})\.([0-9a-f]{1,32})\.((?!#|\*\Z)[!-~]{0,300})")


def finishing(request: ToFinish) -> Settlement:
    count = len(request.ids)
    settlement = Settlement("done", request.ids, payloads=_payloads(request))
    if request.again_seconds is not None:
        settlement.again = one_each("again_seconds", request.again_seconds, count, "id")
    if request.changed is not None:
        settlement.changed = one_each("changed", request.changed, count, "id")
    if request.outcome is not None:
        settlement.outcomes = one_each("outcome", request.outcome, count, "id")
    if request.attempted is not True:
        settlement.attempted = one_each("attempted", request.attempted, count, "id")
    if any(None not in pair for pair in zip(settlement.again, settlement.changed, strict=False)):
        raise InvalidInput(
            'give "again_seconds" or "changed" for a claim, not both: "changed" picks the interval'
        )
    return settlement


def releasing(request: ToRelease) -> Settlement:
    return Settlement(
        "release",
        request.ids,
        request.delay_seconds,
        storable((request.error or "")[:MAX_ERROR_CHARACTERS]),
        request.fail,
        request.host_error,
        request.host_delay_seconds,
        attempted=[request.attempted] * len(request.ids),
        payloads=_payloads(request),
        again=[request.again_seconds] * len(request.ids),
    )


def extending(request: ToExtend) -> Settlement:
    return Settlement("extend", request.ids, request.lease_seconds)


def wanting(request: ToClaim, request_id: bytes = b"", try_number: int = 0) -> Want:
    """A request that counts its tries has a token for each, so that a later try can void the earlier ones."""
    token, void = secrets.token_hex(_TOKEN_BYTES), []
    if try_number:
        tries = range(max(try_number - _MOST_VOID_TRIES, 1), try_number + 1)
        *void, token = (
            hashlib.blake2b(b"%d" % n, key=request_id, digest_size=_TOKEN_BYTES).hexdigest() for n in tries
        )
    skipped = frozenset(map(_as_queued, request.skip_hosts))
    return Want(
        request.limit, request.lease_seconds, request.max_per_host or request.limit, skipped, token, void
    )


def orders_of(settlement: Settlement) -> dict[str, Order | None]:
    """Return an order for each id, once. An id that is not one of ours has none."""
    return {
        id: (parts := _CLAIM_ID.fullmatch(id))
        and Order(parts[3], int(parts[1], 16), parts[2], settlement, index)
        for index, id in enumerate(settlement.ids)
    }


def tally(orders: dict[str, Order | None]) -> tuple[int, list[str]]:
    """Return how many claims were settled, and the ids that were no longer held."""
    lost = [storable(id) for id, order in orders.items() if not (order and order.is_applied)]
    return len(orders) - len(lost), lost


def shown(claims: Sequence[tuple[str, Entry]]) -> list[Claim]:
    return [
        Claim(
            f"{x.number:x}.{x.token}.{host}",
            x.url,
            payloads.as_raw(x.payload),
            x.attempts,
            x.priority,
            x.visit,
            host,
        )
        for host, x in claims
    ]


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
