"""The queue and its hosts for Python callers. The clients have the same methods."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import UNSET, Raw, UnsetType

from urlseen.api.messages import (
    Block,
    Claims,
    Host,
    HostChange,
    HostOrder,
    InvalidInput,
    QueuedUrl,
    Selection,
    ToClaim,
    ToDrop,
    ToExtend,
    ToFinish,
    ToList,
    ToListHosts,
    ToRelease,
    checked,
)
from urlseen.core import listing
from urlseen.core.engine import Engine
from urlseen.frontier import claims, payloads
from urlseen.frontier.entries import SLICE, Settlement


class Queue:
    """A claim that is neither done nor extended returns when its lease runs out, so no URL is lost.

    `done`, `extend` and `release` return the ids that were no longer held.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def claim(
        self,
        limit: int = 20,
        *,
        lease_seconds: float = 60,
        max_per_host: int | None = None,
        skip_hosts: Iterable[str] = (),
        wait_seconds: float = 0,
    ) -> Claims:
        """Take up to `limit` URLs that may be fetched now, waiting up to `wait_seconds` for some."""
        request = checked(
            ToClaim,
            limit=limit,
            lease_seconds=lease_seconds,
            wait_seconds=wait_seconds,
            max_per_host=max_per_host,
            skip_hosts=as_list(skip_hosts),
        )
        deadline = time.monotonic() + wait_seconds
        before = look = self._look(request)
        while not claims.ends_wait(before, look) and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(claims.pause_after(look), left))
            before, look = look, self._look(request)
        return look

    def done(
        self,
        ids: Sequence[str],
        *,
        again_seconds: float | Sequence[float | None] | None = None,
        changed: bool | Sequence[bool | None] | None = None,
        payloads: Sequence[Any] | None = None,
    ) -> list[str]:
        """Finish claims. With `again_seconds`, or `changed` to adapt the interval, the URLs come back."""
        request = checked(ToFinish, ids=[], again_seconds=again_seconds, changed=changed)
        request.ids, request.payloads = _ids(ids), as_raws(payloads)
        return self._settle(claims.finishing(request))

    def extend(self, ids: Sequence[str], *, lease_seconds: float = 60) -> list[str]:
        request = checked(ToExtend, ids=[], lease_seconds=lease_seconds)
        request.ids = _ids(ids)
        return self._settle(claims.extending(request))

    def release(
        self,
        ids: Sequence[str],
        *,
        delay_seconds: float = 0,
        error: str | None = None,
        attempted: bool = True,
        fail: bool = False,
        host_delay_seconds: float = 0,
        payloads: Sequence[Any] | None = None,
    ) -> list[str]:
        """Give claims back. One that has used its last attempt, or with `fail` any, is parked as failed."""
        request = checked(
            ToRelease, ids=[], delay_seconds=delay_seconds, host_delay_seconds=host_delay_seconds
        )
        request.ids, request.payloads = _ids(ids), as_raws(payloads)
        request.error, request.attempted, request.fail = error, bool(attempted), bool(fail)
        return self._settle(claims.releasing(request))

    def entries(
        self, *, state: str | None = None, host: str | None = None, prefix: str | None = None
    ) -> Iterator[QueuedUrl]:
        request = checked(ToList, state=state, host=host, prefix=prefix, limit=SLICE)
        while True:
            page = self._listing().page(request)
            yield from page.entries
            if page.next is None:
                return
            request.after = page.next

    def find(
        self, urls: Iterable[str] | None = None, *, keys: Iterable[str | None] | None = None
    ) -> list[QueuedUrl | None]:
        """Say of each URL or key whether it is on the queue, in what state, and when it is due."""
        batch = self._engine.batch(
            None if urls is None else as_list(urls), None if keys is None else as_list(keys)
        )
        return batch.in_order(self._listing().find(batch.digests))

    def retry(self, *, state: str | None = None, host: str | None = None, prefix: str | None = None) -> int:
        """Make failed URLs, or those in `state`, pending with fresh attempts. Return how many."""
        return self._listing().retry(checked(Selection, state=state, host=host, prefix=prefix))

    def drop(
        self,
        *,
        state: str | None = None,
        host: str | None = None,
        prefix: str | None = None,
        block: bool = False,
    ) -> int:
        """Take URLs off the queue unfetched; they stay seen. Return how many.

        With `block`, the host or prefix is kept off the queue from now on.
        """
        return self._listing().drop(checked(ToDrop, state=state, host=host, prefix=prefix, block=block))

    def blocks(self) -> list[Block]:
        return list(self._engine.data.blocks.current().blocks)

    def unblock(self, *, host: str | None = None, prefix: str | None = None) -> int:
        """Lift the blocks of a host or a prefix, or with neither all. Return how many."""
        return listing.unblock(self._engine.data, checked(Block, host=host, prefix=prefix))

    def _look(self, request: ToClaim) -> Claims:
        outcome = self._engine.step([], [claims.wanting(request)])
        return claims.answer(outcome.claimed[0], outcome, payloads.as_value)

    def _settle(self, settlement: Settlement) -> list[str]:
        return claims.tally(settlement, self._engine.step([settlement], []).settled[0])[1]

    def _listing(self) -> listing.Listing:
        return self._engine.listing(payloads.as_value)


class Hosts:
    """The settings and counts of hosts. The host "*" holds the defaults."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def get(self, host: str) -> Host:
        return self._engine.host_settings().get(host)

    def set(
        self,
        host: str,
        *,
        delay_seconds: float | UnsetType | None = UNSET,
        max_claims: int | UnsetType | None = UNSET,
        budget: int | UnsetType | None = UNSET,
        paused: bool | float | UnsetType | None = UNSET,
        revisit_seconds: Sequence[float] | UnsetType | None = UNSET,
        suggested: bool = False,
    ) -> Host:
        """Change the settings that are given; None clears one. `suggested` ones yield to the others."""
        values = (delay_seconds, max_claims, budget, paused, revisit_seconds, suggested)
        given = {
            name: x for name, x in zip(HostChange.__struct_fields__, values, strict=True) if x is not UNSET
        }
        return self._engine.host_settings().change(host, checked(HostChange, **given))

    def clear(self, host: str) -> Host:
        return self._engine.host_settings().clear(host)

    def list(self, *, sort: HostOrder = "host", search: str = "", limit: int | None = 100) -> list[Host]:
        """Return hosts by name, or by a count with the largest first."""
        checked(ToListHosts, sort=sort, search=search)
        if limit is not None and limit < 1:
            raise InvalidInput("a limit is at least 1, or None for all hosts")
        return self._engine.host_settings().listed(sort, search, limit)


def as_list(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, str | bytes):
        raise InvalidInput("give a list of URLs, keys or hosts, not one string")
    return items if type(items) is list else list(items)


def as_raws(values: Sequence[Any] | None) -> list[Raw] | None:
    return None if values is None else [payloads.raw(value) for value in values]


def _ids(ids: Sequence[str]) -> list[str]:
    if isinstance(ids, str):
        raise InvalidInput("ids is a list of claim ids, not one id")
    return list(ids)
