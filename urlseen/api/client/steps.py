"""The steps of an exchange: enqueue, done, release and claim, made from a caller's arguments and sent."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from urlseen.api.client.batches import URLS_PER_REQUEST, Answers, Rows, as_list, as_texts, joined, post_rows
from urlseen.api.client.protocol import BodyTooLarge, Key, Plan, Route, Service, T, encode
from urlseen.api.limits import MAX_ERROR_CHARACTERS
from urlseen.api.messages import (
    Claims,
    Done,
    Exchanged,
    InvalidInput,
    Released,
    Seen,
    ToClaim,
    ToFinish,
    ToRecord,
    ToRelease,
    checked,
)

DEFAULT_LEASE_SECONDS = 60
_EXCHANGE = Route("POST", "/exchange")


class Steps(msgspec.Struct, gc=False):
    enqueue: Rows | None = None
    done: Rows | None = None
    release: Rows | None = None
    claim: ToClaim | None = None

    @classmethod
    def of(cls, **arguments: Mapping[str, Any] | None) -> "Steps":
        try:
            return cls(**{name: _MAKERS[name](**x) for name, x in arguments.items() if x is not None})
        except TypeError as error:
            raise InvalidInput(f"A step holds the arguments of the method of its name: {error}.") from None

    @property
    def row_count(self) -> int:
        return sum([rows.count for rows in (self.enqueue, self.done, self.release) if rows])


# These check times themselves, because JSON would turn an infinite one into null.


def to_enqueue(
    urls: Iterable[str],
    keys: Iterable[str | None] | None = None,
    payloads: Iterable[Any] | None = None,
    priority: int | Sequence[int] = 0,
    force: bool | Sequence[bool] = False,
    delay_seconds: float | Sequence[float] = 0,
    hosts: str | Iterable[str | None] | None = None,
) -> Rows:
    host, hosts = (hosts, None) if isinstance(hosts, str) else (None, hosts)
    columns = _columns(urls=as_texts("urls", urls), keys=keys, payloads=payloads, hosts=hosts)
    if priority == 0 and force is False and delay_seconds == 0 and host is None:
        return Rows(columns)
    delays = checked(ToRecord, delay_seconds=delay_seconds).delay_seconds
    forced = list(map(bool, force)) if isinstance(force, Sequence) else bool(force)
    if host is not None:
        columns["hosts"] = [host] * len(columns["urls"])
    return _rows(columns, priority=priority, force=forced, delay_seconds=delays)


def to_finish(
    ids: Iterable[str],
    again_seconds: float | Sequence[float | None] | None = None,
    changed: bool | Sequence[bool | None] | None = None,
    payloads: Iterable[Any] | None = None,
    outcome: str | Sequence[str | None] | None = None,
    attempted: bool | Sequence[bool] = True,
) -> Rows:
    columns = _columns(ids=as_list("ids", ids), payloads=payloads)
    if again_seconds is None and changed is None and outcome is None and attempted is True:
        return Rows(columns)
    fields = {"again_seconds": again_seconds, "changed": changed, "outcome": outcome, "attempted": attempted}
    checked(ToFinish, ids=[], **fields)
    return _rows(columns, **fields)


def to_release(
    ids: Iterable[str],
    delay_seconds: float = 0,
    error: str | None = None,
    attempted: bool = True,
    fail: bool = False,
    host_delay_seconds: float = 0,
    payloads: Iterable[Any] | None = None,
    host_error: bool = False,
    again_seconds: float | None = None,
) -> Rows:
    # An exception's text may hold anything, and must not be the reason that a release fails.
    error = error and error[:MAX_ERROR_CHARACTERS].encode(errors="backslashreplace").decode()
    shared: dict[str, Any] = {"error": error, "attempted": bool(attempted), "fail": bool(fail)}
    shared |= {"delay_seconds": delay_seconds, "host_delay_seconds": host_delay_seconds}
    shared |= {"host_error": bool(host_error), "again_seconds": again_seconds}
    checked(ToRelease, ids=[], **shared)
    return Rows(_columns(ids=as_list("ids", ids), payloads=payloads), shared)


def to_claim(
    limit: int = 20,
    lease_seconds: float = DEFAULT_LEASE_SECONDS,
    wait_seconds: float = 0,
    max_per_host: int | None = None,
    skip_hosts: Iterable[str] = (),
) -> ToClaim:
    return checked(
        ToClaim,
        limit=limit,
        lease_seconds=lease_seconds,
        wait_seconds=wait_seconds,
        max_per_host=max_per_host,
        skip_hosts=[] if skip_hosts == () else as_list("skip_hosts", skip_hosts),
    )


_MAKERS: dict[str, Callable[..., Any]] = {
    "enqueue": to_enqueue,
    "done": to_finish,
    "release": to_release,
    "claim": to_claim,
}


def _columns(**lists: Iterable[Any] | None) -> dict[str, list[Any]]:
    return {name: as_list(name, values) for name, values in lists.items() if values is not None}


def _rows(columns: dict[str, list[Any]], **one_or_each: Any) -> Rows:
    shared = {}
    for name, value in one_or_each.items():
        if isinstance(value, Sequence) and not isinstance(value, str):
            columns[name] = as_list(name, value)
        elif value is not None:
            shared[name] = value
    return Rows(columns, shared)


class _Enqueued(msgspec.Struct):
    enqueue: Answers


def send(service: Service, steps: Steps) -> Plan[Exchanged]:
    """Take the steps in one request, or else one after another, each in as many as it needs."""
    if (steps.claim or steps.row_count) and steps.row_count <= URLS_PER_REQUEST:
        with contextlib.suppress(DoesNotFit):
            return (yield from send_as_one(service, steps))

    def in_parts(name: str, rows: Rows, kind: type[T], key: Key | None = None) -> Plan[list[T]]:
        return post_rows(
            service, _EXCHANGE.path, Rows(rows.columns, rows.shared, name), URLS_PER_REQUEST, kind, key
        )

    answer = Exchanged()
    if steps.enqueue:
        whole = joined(
            [x.enqueue for x in (yield from in_parts("enqueue", steps.enqueue, _Enqueued, Key.fresh()))]
        )
        answer.enqueue = Seen(whole.seen, whole.errors or msgspec.UNSET)
    if steps.done:
        done = [x.done for x in (yield from in_parts("done", steps.done, Exchanged)) if x.done]
        answer.done = Done(sum(x.done for x in done), [id for x in done for id in x.lost])
    if steps.release:
        parts = [x.release for x in (yield from in_parts("release", steps.release, Exchanged)) if x.release]
        answer.release = Released(sum(x.released for x in parts), [id for x in parts for id in x.lost])
    if steps.claim:
        answer.claim = yield from send_claim(service, steps.claim)
    return answer


def send_claim(service: Service, claim: ToClaim) -> Plan[Claims]:
    body = encode({"claim": claim})
    answer = yield from service.call(
        _EXCHANGE, Exchanged, body, key=Key.fresh(), extra_seconds=claim.wait_seconds
    )
    assert answer.claim
    return answer.claim


class DoesNotFit(Exception):
    """Steps cannot go in one request as they are. None of them has been taken."""


def send_as_one(service: Service, steps: Steps, waits_for_room: bool = True) -> Plan[Exchanged]:
    fields = {
        name: step.fields() if isinstance(step, Rows) else step
        for name, step in msgspec.structs.asdict(steps).items()
        if step
    }
    try:
        body = encode(fields)
    except InvalidInput:
        raise DoesNotFit from None
    if len(body) > service.max_body_bytes:
        raise DoesNotFit
    key = Key.fresh() if steps.enqueue or steps.claim else None
    try:
        return (yield from service.call(_EXCHANGE, Exchanged, body, key=key, waits_for_room=waits_for_room))
    except BodyTooLarge:
        raise DoesNotFit from None
