"""The URLs of an enqueue, and the entries that are made of them."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec import UNSET, Raw

from urlseen.batch import Batch
from urlseen.messages import InvalidInput, ToRecord
from urlseen.queue import payloads
from urlseen.queue.blocks import BlockList
from urlseen.queue.entries import Entry, key_of
from urlseen.rules.hosts import DEFAULTS, host_name, host_of

Value = TypeVar("Value")


class Arrivals:
    """Indexes and flags count the batch's valid URLs."""

    def __init__(self, request: ToRecord, batch: Batch, blocks: BlockList) -> None:
        count = batch.valid_count + len(batch.errors)

        def each(name: str, given: Value | list[Value]) -> Sequence[Value]:
            return batch.valid(one_each(name, given, count, "URL"))

        payload = Raw() if request.payload is UNSET else request.payload
        if payload and (request.url is None or request.payloads is not None):
            raise InvalidInput('"payload" goes beside "url", and "payloads" beside "urls"')
        if request.host is not None and request.hosts is not None:
            raise InvalidInput('give "host" for all URLs or "hosts" for each, not both')
        payloads.require_sizes(request.payloads or [payload])
        self._batch = batch
        self._payloads: Sequence[Raw] = each("payloads", _either(request.payloads, payload))
        self._priorities: Sequence[int] = each("priority", _either(request.priority, 0))
        self._delays: Sequence[float] = each("delay_seconds", _either(request.delay_seconds, 0.0))
        self._hosts: Sequence[str | None] = each("hosts", _either(request.hosts, request.host))
        self._spellings = {host: _group(host) for host in set(self._hosts) if host is not None}
        forced: Sequence[bool] = each("force", _either(request.force, False))
        self.forced = bytes(forced)
        self.blocked = bytes(self._is_blocked(x, blocks) for x in range(batch.valid_count) if blocks.blocks)

    def entry(self, index: int, ticket: str) -> Entry:
        url, host, payload = (
            self._batch.url(index),
            self._hosts[index],
            payloads.stored(self._payloads[index]),
        )
        return Entry(
            key_of(self._batch.digests, index),
            url,
            host_of(url) if host is None else self._spellings[host],
            payload,
            self._priorities[index],
            due=self._delays[index],
            ticket=ticket,
            size=len(payload.encode()),
        )

    def _is_blocked(self, index: int, blocks: BlockList) -> bool:
        url, host = self._batch.url(index), self._hosts[index]
        return blocks.covers(url, host_of(url)) or (
            host is not None and blocks.covers(url, self._spellings[host])
        )


def one_each(name: str, given: Value | list[Value], count: int, item: str) -> list[Value]:
    """Return a value for each item of a request, which gives one for all or a list."""
    if not isinstance(given, list):
        return [given] * count
    if len(given) != count:
        raise InvalidInput(
            f"there are {count} {item.lower()}s and {len(given)} values in {name}; give one for each {item}"
        )
    return given


def _either(given: Value | list[Value] | None, otherwise: Value) -> Value | list[Value]:
    return otherwise if given is None else given


def _group(host: str) -> str:
    if host == DEFAULTS:
        raise InvalidInput(f'the host "{DEFAULTS}" holds the defaults, and can have no URLs', "invalid_host")
    return host_name(host)
