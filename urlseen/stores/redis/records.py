"""A queue's values and marks in Redis: a hash and a sorted set for each partition."""

import contextlib
import heapq
import itertools
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from redis.exceptions import TryAgainError

from urlseen.frontier import keys, visits
from urlseen.frontier.storage import Change, Counts, Purpose, Reading, Records, Span, Survey
from urlseen_bloom.redis.wire import Command, Wire, command, lua, script

MARKER = "#"
"""A field or member that is made with its key, and tells an empty one from a lost one."""

_WRITE = lua("urlseen.stores.redis", "write.lua")
_BEGIN = """
local call = redis.call
return {call('TIME'), call('HMGET', KEYS[1], '#', '#stamp', ARGV[1])}
"""
_COUNTERS = [f"#{name}" for name in Counts._fields]
_SURVEY = f"""
local found = {{redis.call('HMGET', KEYS[1], '#', '#stamp', '{"', '".join(_COUNTERS)}')}}
if not found[1][1] or redis.call('EXISTS', KEYS[2]) == 0 then
  return redis.error_reply('URLSEEN_LOST queue')
end
for n = 1, #ARGV, 3 do
  found[#found + 1] = redis.call('ZRANGEBYLEX', KEYS[2], ARGV[n], ARGV[n + 1], 'LIMIT', 0, ARGV[n + 2])
end
return found
"""
_POLICY_KEY = keys.key(keys.RECORD, keys.POLICY)

Answer = TypeVar("Answer")
_Question = tuple[list[Command], Callable[[list[Any]], Answer]]
"""Commands, and what turns their replies into the answer. Several go in one trip."""


class RedisRecords(Records):
    def __init__(self, wire: Wire, shard_prefixes: Sequence[str], inbox_key: str | None) -> None:
        """Each shard of the bits is also a partition. `inbox_key` is given where that is in the same slot."""
        self._wire, self.partitions, self._inbox = wire, len(shard_prefixes), [inbox_key] if inbox_key else []
        self.values_keys = [f"{prefix}values" for prefix in shard_prefixes]
        self.marks_keys = [f"{prefix}marks" for prefix in shard_prefixes]
        self._beginning = script(
            _BEGIN, [self.values_keys[self.partition_of(keys.POLICY.encode())]], _POLICY_KEY
        )

    def partition_of(self, host: bytes) -> int:
        if self.partitions == 1:
            return 0
        return (
            int(host[1:]) if host[:1] == b"#" and host[1:].isdigit() else zlib.crc32(host) % self.partitions
        )

    def stepping(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def look(self, wanted: Sequence[bytes] = (), spans: Sequence[Span] | None = None) -> Reading:
        commands, read = self._looking(wanted, spans)
        return read(self._ask(commands, spans))

    def get(self, wanted: Sequence[bytes]) -> list[bytes | None]:
        commands, read = self._getting(wanted)
        return read(self._wire.run(commands)) if commands else []

    def marks(self, spans: Sequence[Span]) -> list[list[bytes]]:
        if any(span.host is None for span in spans):
            return self.survey(spans).marks
        return self._wire.run(self._range(self.partition_of((x.host or "").encode()), x) for x in spans)

    def survey(self, spans: Sequence[Span] = ()) -> Survey:
        commands, read = self._surveying(spans)
        return read(self._ask(commands, spans))

    def write(
        self, changes: Sequence[Change], stamp: int, purpose: Purpose, spans: Sequence[Span] | None = None
    ) -> tuple[set[str], Reading]:
        """A partition takes all or nothing, so what it does not object to is sent again without the rest."""
        left = {0: list(changes)}
        if self.partitions > 1:
            left = {}
            for change in changes:
                left.setdefault(self.partition_of(change.key[1:-1]), []).append(change)
        refused: set[str] = set()
        # Only a single Redis keeps a pipeline in order.
        looking, read = self._looking((), spans)
        after = looking if self.partitions == 1 else []
        while left:
            replies = self._wire.run(
                [*(self._writing(n, x, stamp, purpose) for n, x in left.items()), *after]
            )
            sent, left = left, {}
            for (partition, some), failed in zip(sent.items(), replies, strict=False):
                if failed := set(failed):
                    refused |= {x.name for x in some if x.key in failed or not failed.isdisjoint(x.tickets)}
                    if others := [change for change in some if change.name not in refused]:
                        left[partition] = others
        return refused, read(replies[1:] if after else self._ask(looking, spans))

    def _ask(self, commands: Sequence[Command], spans: Sequence[Span] | None) -> list[Any]:
        """One slot that is half moved must not stop every claim, so its two keys are then read apart."""
        replies = self._wire.attempt(commands, patient=False)
        for n, reply in enumerate(replies):
            if isinstance(reply, TryAgainError) and commands[n].source == _SURVEY:
                partition = self.values_keys.index(key := commands[n].key)
                ranges = (self._range(partition, x._replace(most=self._share_of(x))) for x in spans or ())
                replies[n] = self._wire.run([command("HMGET", key, MARKER, "#stamp", *_COUNTERS), *ranges])
            elif isinstance(reply, Exception):
                raise self._wire.explain(reply)
        return replies

    def _share_of(self, span: Span) -> int:
        return min(span.most, 2 * span.most // self.partitions + 3)

    def _looking(self, wanted: Sequence[bytes], spans: Sequence[Span] | None) -> _Question[Reading]:
        getting, read_values = self._getting(wanted)
        surveying, read_survey = ([], None) if spans is None else self._surveying(spans)

        def read(replies: list[Any]) -> Reading:
            (seconds, microseconds), (marker, stamp, policy) = replies[0]
            self._require(marker)
            values = read_values(replies[1 : 1 + len(getting)])
            survey = read_survey(replies[1 + len(getting) :]) if read_survey else None
            return Reading(int(seconds) + int(microseconds) / 1e6, int(stamp or 0), policy, values, survey)

        return [self._beginning, *getting, *surveying], read

    def _getting(self, wanted: Sequence[bytes]) -> _Question[list[bytes | None]]:
        by_partition: dict[int, list[bytes]] = {0: list(wanted)} if wanted and self.partitions == 1 else {}
        for key in wanted if self.partitions > 1 else ():
            by_partition.setdefault(self.partition_of(keys.host_in(key)), []).append(key)

        def read(replies: list[Any]) -> list[bytes | None]:
            found: dict[bytes, bytes | None] = {}
            for some, (marker, *values) in zip(by_partition.values(), replies, strict=True):
                self._require(marker)
                found.update(zip(some, values, strict=True))
            return list(map(found.__getitem__, wanted))

        return [
            command("HMGET", self.values_keys[n], MARKER, *some) for n, some in by_partition.items()
        ], read

    def _surveying(self, spans: Sequence[Span]) -> _Question[Survey]:
        """Each partition is first asked for about its share of a span."""
        shares = list(map(self._share_of, spans))
        words = [
            x
            for span, most in zip(spans, shares, strict=True)
            for x in (b"[" + span.start, b"(" + span.stop, most)
        ]

        def read(replies: list[Any]) -> Survey:
            tallies, *found = zip(*replies, strict=True)
            numbers = [[int(number or 0) for number in tally[1:]] for tally in tallies]
            marks = [self._merged(*each) for each in zip(spans, shares, found, strict=True)]
            return Survey(marks, Counts.added(row[1:] for row in numbers), max(row[0] for row in numbers))

        return [
            script(_SURVEY, pair, *words) for pair in zip(self.values_keys, self.marks_keys, strict=True)
        ], read

    def _writing(self, partition: int, changes: Sequence[Change], stamp: int, purpose: Purpose) -> Command:
        values = [pair for change in changes for pair in change.values.items()]
        tickets = [ticket for change in changes for ticket in change.tickets]
        added = [mark for change in changes for mark in change.added] + ([] if self._inbox else tickets)
        logged = [visit for change in changes for visit in change.visits]
        tail, row, size = visits.row(logged) if logged else (b"", b"", 0)
        counts = Counts.added([Counts(log_bytes=size), *(change.counts for change in changes)])
        lists: list[list[Any]] = [
            _flat((change.key, change.version) for change in changes if change.version is not None),
            tickets,
            _flat(pair for pair in values if pair[1] is not None),
            [key for key, value in values if value is None],
            _flat(zip(itertools.repeat(b"0"), added)),
            [mark for change in changes for mark in change.removed],
            _flat(pair for pair in zip(_COUNTERS, counts, strict=True) if pair[1]),
        ]
        # An entry that moves out of the inbox beside it takes no more room.
        fills = purpose == "fill" and not (tickets and self._inbox)
        words: list[Any] = [int(fills), stamp, visits.prefix_of(partition), len(logged), tail, row]
        for some in lists:
            words.append(len(some))
            words += some
        return script(_WRITE, [self.values_keys[partition], self.marks_keys[partition], *self._inbox], *words)

    def _merged(self, span: Span, share: int, found: Sequence[list[bytes]]) -> list[bytes]:
        """Ask again wherever a partition's share has ended before the last mark that is wanted."""
        if len(found) == 1:
            return found[0]
        marks = list(itertools.islice(heapq.merge(*filter(None, found)), span.most))
        stop = marks[-1] if len(marks) == span.most else span.stop
        if short := [n for n, some in enumerate(found) if len(some) == share < span.most and some[-1] < stop]:
            rest = (Span(found[n][-1] + b"\0", stop, span.most - share) for n in short)
            more = self._wire.run(itertools.starmap(self._range, zip(short, rest, strict=True)))
            marks = list(itertools.islice(heapq.merge(marks, *more), span.most))
        return marks

    def _range(self, partition: int, span: Span) -> Command:
        key = self.marks_keys[partition]
        return command("ZRANGEBYLEX", key, b"[" + span.start, b"(" + span.stop, "LIMIT", 0, span.most)

    def _require(self, marker: bytes | None) -> None:
        if marker is None:
            raise self._wire.lost("part of the queue")


def _flat(pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(pairs))
