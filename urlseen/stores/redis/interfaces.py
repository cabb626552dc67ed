"""Entries, hosts, blocks and receipts, each as a few scripts."""

import contextlib
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import msgspec

from urlseen.api import limits
from urlseen.api.messages import Block, UrlseenError
from urlseen.frontier.blocks import Blocks
from urlseen.frontier.entries import (
    SLICE,
    Entries,
    Entry,
    Outcome,
    Place,
    Settlement,
    Totals,
    Want,
    parse_claim_id,
)
from urlseen.frontier.hosts import HostEdit, HostRecord, Hosts
from urlseen.stores.receipts import HASH_BYTES, Receipts
from urlseen.stores.redis.home import ADMITTING, Home, source
from urlseen.stores.redis.logs import APPENDING, ROWS_A_SCRIPT, Logs
from urlseen_bloom.bits import Prelude
from urlseen_bloom.bloom import Reservation
from urlseen_bloom.redis.wire import Wire, script

_VERSION_1_ID = re.compile(r"[0-9]{1,2}\.([0-9a-f]{32})\.([0-9a-f]+)")
_RECEIPTS = source("receipts")


class RedisEntries(Entries):
    def __init__(self, home: Home) -> None:
        self._home = home

    def add(self, entries: Mapping[int, Entry], forced: Set[int], room: Reservation) -> Prelude | None:
        if forced:
            self.put([entry for place, entry in entries.items() if place in forced])
        return self._prelude({place: entry for place, entry in entries.items() if place not in forced})

    def put(self, entries: Sequence[Entry]) -> None:
        for start in range(0, len(entries), ROWS_A_SCRIPT):
            self._put(entries[start : start + ROWS_A_SCRIPT])

    def exchange(
        self, settlements: Sequence[Settlement], wants: Sequence[Want], max_attempts: int
    ) -> Outcome:
        parsed = [msgspec.structs.asdict(x) | {"ids": [self._parse(id) for id in x.ids]} for x in settlements]
        return self._home.run(Outcome, "exchange", parsed, wants, max_attempts)

    def totals(self, max_attempts: int) -> Totals:
        return self._home.run(Totals, "totals", max_attempts)

    def scan(self, after: Place, one_host: bool, payloads: bool) -> tuple[list[Entry], bool]:
        state = False if after.state is None else after.state
        return self._home.run(tuple[list[Entry], bool], "scan", state, *after[1:], one_host, payloads)

    def numbered(self, numbers: Sequence[int]) -> list[Entry]:
        return self._home.run(list[Entry], "numbered", numbers)

    def find(self, keys: Sequence[str]) -> list[Entry]:
        slices = (keys[start : start + SLICE] for start in range(0, len(keys), SLICE))
        return [entry for some in slices for entry in self._home.run(list[Entry], "find", some)]

    def _put(self, entries: Sequence[Entry]) -> None:
        self._home.run(bool, "put", entries)

    def _prelude(self, entries: Mapping[int, Entry]) -> Prelude:
        return Prelude(ADMITTING, [self._home.key], entries)

    def _parse(self, id: str) -> tuple[int, str]:
        """A worker may hold a claim from before the upgrade."""
        if (old := _VERSION_1_ID.fullmatch(id)) and (found := self.find([old[1]])):
            return found[0].number, old[2]
        return parse_claim_id(id)


class ClusterEntries(RedisEntries):
    """Entries arrive through the shards' logs. Whatever needs to know of them all reads those first."""

    def __init__(self, home: Home, logs: Logs) -> None:
        super().__init__(home)
        self._logs = logs
        self._settled = 0

    def put(self, entries: Sequence[Entry]) -> None:
        super().put(entries)
        self._logs.relay({self._logs.shard_of(entry) for entry in entries})

    def relay(self, entries: Iterable[Entry]) -> None:
        with contextlib.suppress(UrlseenError):  # They are safe, and the next empty claim finds them.
            self._logs.relay({self._logs.shard_of(entry) for entry in entries})

    def exchange(
        self, settlements: Sequence[Settlement], wants: Sequence[Want], max_attempts: int
    ) -> Outcome:
        outcome = super().exchange(settlements, wants, max_attempts)
        self._settled += sum(map(len, outcome.settled))
        try:
            if self._settled >= ROWS_A_SCRIPT:
                self._settled = 0
                self._logs.drop_finished()
            if wants and not any(outcome.claimed) and (self._logs.relay() or not outcome.unfinished):
                # Only if nothing was unfinished before the logs were read can no links be on their way.
                again = super().exchange([], wants, max_attempts)
                left = again.unfinished or outcome.unfinished
                return Outcome(outcome.settled, again.claimed, left, again.next_due_seconds)
        except UrlseenError:
            if not settlements and not outcome.unfinished:
                raise
            outcome.unfinished = max(outcome.unfinished, 1)
        return outcome

    def totals(self, max_attempts: int) -> Totals:
        self._logs.relay()
        return super().totals(max_attempts)

    def scan(self, after: Place, one_host: bool, payloads: bool) -> tuple[list[Entry], bool]:
        entries, is_last = super().scan(after, one_host, payloads)
        return entries, is_last and not (payloads and self._logs.relay())

    def _put(self, entries: Sequence[Entry]) -> None:
        self._logs.append(entries)

    def _prelude(self, entries: Mapping[int, Entry]) -> Prelude:
        return Prelude(APPENDING, self._logs.keys, entries)


class RedisHosts(Hosts):
    def __init__(self, home: Home) -> None:
        self._home = home

    def get(self, names: Sequence[str]) -> list[HostRecord]:
        return self._records("hosts", names)

    def scan(self, after: str | None) -> list[HostRecord]:
        return self._records("hosts_after", False if after is None else after)

    def edit(self, edits: Sequence[HostEdit]) -> bool:
        return self._home.run(bool, "edit", edits)

    def put(self, records: Sequence[HostRecord]) -> None:
        self._home.run(bool, "take_over", records)

    def _records(self, step: str, argument: Any) -> list[HostRecord]:
        records = self._home.run(list[list[Any]], step, argument)
        for name in ("own", "suggested"):  # Lua cannot tell an empty map from an empty list.
            place = HostRecord.__struct_fields__.index(name)
            for record in records:
                record[place] = record[place] or {}
        return msgspec.convert(records, list[HostRecord])


class RedisBlocks(Blocks):
    def __init__(self, home: Home) -> None:
        self._home = home

    def change(self, added: Sequence[Block], lifted: Sequence[Block]) -> None:
        texts = ([msgspec.json.encode(block).decode() for block in some] for some in (added, lifted))
        self._home.run(int, "block", *texts, secrets.token_hex(8))

    def _stamp(self) -> str:
        return "".join(self._home.read("m"))

    def _read(self) -> list[Block]:
        return [msgspec.json.decode(text, type=Block) for text in self._home.read("b")]


class RedisReceipts(Receipts):
    def __init__(self, wire: Wire, key: str) -> None:
        self._wire, self.key = wire, key

    def forget_expired(self) -> bool:
        return bool(self._run([], SLICE)[0] == SLICE)

    def _merge(self, packed: Sequence[tuple[bytes, bytes]]) -> list[bytes | None]:
        return self._run(packed, 0)[1:]

    def _run(self, packed: Sequence[tuple[bytes, bytes]], freed: int) -> list[Any]:
        values = (value for pair in packed for value in pair)
        reply: list[Any] = self._wire.call(
            script(_RECEIPTS, [self.key], limits.RECEIPT_SECONDS, HASH_BYTES, freed, *values)
        )
        return reply
