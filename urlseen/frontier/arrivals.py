"""The URLs of an enqueue, and the entries that are made of them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec import UNSET, Raw

from urlseen.api.messages import History, InvalidInput, ToRecord
from urlseen.frontier import payloads
from urlseen.frontier.blocks import BlockList
from urlseen.frontier.entries import Arrival, Entry, State, key_of
from urlseen.frontier.policy import Groups
from urlseen.urls.batch import Batch
from urlseen.urls.rules.hosts import DEFAULTS, GROUP, host_name, host_of

Value = TypeVar("Value")


class Arrivals:
    """Indexes and flags count the batch's valid URLs."""

    def __init__(self, request: ToRecord, batch: Batch, blocks: BlockList, groups: Groups) -> None:
        payload = Raw() if request.payload is UNSET else request.payload
        if payload and (request.url is None or request.payloads is not None):
            raise InvalidInput('"payload" goes beside "url", and "payloads" beside "urls"')
        if request.host is not None and request.hosts is not None:
            raise InvalidInput('give "host" for all URLs or "hosts" for each, not both')
        if payload or request.payloads:
            payloads.require_sizes(request.payloads or [payload])
        self._batch, self._count, self._groups = batch, batch.valid_count, groups
        self._has_own_keys = request.keys is not None
        self._payloads: Sequence[Raw] = self._each("payloads", request.payloads, payload)
        self._priorities: Sequence[int] = self._each("priority", request.priority, 0)
        self._delays: Sequence[float] = self._each("delay_seconds", request.delay_seconds, 0.0)
        self._hosts: Sequence[str | None] = self._each("hosts", request.hosts, request.host)
        self._histories: Sequence[tuple[History | None, bytes | None]] = ()
        named = set(self._hosts if request.hosts else self._hosts[:1])
        self._spellings = {host: _group(host) for host in named if host is not None}
        self.forced = bytes(
            self._count if request.force is None else self._each("force", request.force, False)
        )
        self.blocked = (
            bytes(self._is_blocked(x, blocks) for x in range(self._count)) if blocks.blocks else b""
        )

    def take_on(
        self, histories: list[History | None], own_keys: Callable[[Sequence[str]], list[bytes | None]]
    ) -> None:
        """Have each entry go on from where a listing showed it, under the key that it had there."""
        each = self._batch.valid(
            one_each("histories", histories, self._count + len(self._batch.errors), "URL")
        )
        self._histories = list(
            zip(each, own_keys(list(map(self._batch.url, range(self._count)))), strict=True)
        )

    def arrival(self, index: int) -> Arrival:
        url, named = self._batch.url(index), self._hosts[index]
        host = host_of(url) if named is None else self._spellings[named]
        entry = Entry(key_of(self._batch.digests, index), url, "", self._priorities[index])
        entry.due = self._delays[index]
        if payload := self._payloads[index]:
            entry.payload = payloads.stored(payload)
        if self._histories:
            _take_on(entry, *self._histories[index])
        return Arrival(
            self._groups.home_of(host) if self._groups.any else host, entry, b"", False, named is not None
        )

    def _each(self, name: str, given: Value | list[Value] | None, otherwise: Value) -> Sequence[Value]:
        if not isinstance(given, list):
            return [otherwise if given is None else given] * self._count
        return self._batch.valid(one_each(name, given, self._count + len(self._batch.errors), "URL"))

    def _is_blocked(self, index: int, blocks: BlockList) -> bool:
        url, host = self._batch.url(index), self._hosts[index]
        spelt = blocks.speller.url(url) if self._has_own_keys else self._batch.keys[index]
        return blocks.covers(url, spelt, [host_of(url), *([] if host is None else [self._spellings[host]])])


def one_each(name: str, given: object, count: int, item: str) -> list[Any]:
    """Return a value for each item of a request, which gives one for all or a list."""
    if not isinstance(given, list):
        return [given] * count
    if len(given) != count:
        raise InvalidInput(
            f"there are {count} {item.lower()}s and {len(given)} values in {name}; give one for each {item}"
        )
    return given


def _take_on(entry: Entry, history: History | None, own_key: bytes | None) -> None:
    if history is None:
        return
    entry.state, entry.error = State[history.state.upper()], history.error or ""
    entry.attempts, entry.visit, entry.misses = history.attempts, history.visit, history.misses
    entry.interval = history.interval_seconds or 0.0
    entry.is_counted = bool(entry.attempts or entry.visit > 1)
    entry.key = bytes.fromhex(history.key_id) if history.key_id else own_key or entry.key


def _group(host: str) -> str:
    if host == DEFAULTS:
        raise InvalidInput(f'the host "{DEFAULTS}" holds the defaults, and can have no URLs', "invalid_host")
    return host_name(host).removeprefix(GROUP)
