"""Where entries wait between the script that sets their bits and the step that puts them into their hosts.

So no bit outlives its entry: a server that dies in between leaves the entry here, for any other to find.
"""

import itertools
import secrets
import struct
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Raw, msgpack

from urlseen.frontier.entries import Arrival
from urlseen.frontier.storage import Inbox
from urlseen.stores.redis.records import MARKER, RedisRecords
from urlseen_bloom.bits import Attachment
from urlseen_bloom.redis.wire import Command, Wire, command, script

_TICKET = struct.Struct(">cI7sI")
"""A letter, the second, and what makes it unique. A row is a ticket and then its arrival."""
_TICKET_LETTER = b"t"
_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Arrival).decode


class RedisInbox(Inbox):
    source: str
    """Lua that defines `before_bits(rows)`, with the inbox of the shard in KEYS[1]."""

    def __init__(self, wire: Wire, shard_keys: Sequence[str], records: RedisRecords) -> None:
        self._wire, self.keys, self._records = wire, shard_keys, records

    def attachment(self, arrivals: Mapping[int, Arrival]) -> Attachment:
        # Redis reads only MessagePack's strings, and takes any bytes in them.
        rows = (Raw(b"\xdb%b%b" % (len(row).to_bytes(4), row)) for row in self.rows(list(arrivals.values())))
        return Attachment(self.source, self.keys, dict(zip(arrivals, rows, strict=True)))

    def rows(self, arrivals: Sequence[Arrival]) -> list[bytes]:
        second, batch, rows = int(time.time()), secrets.token_bytes(7), []
        for number, arrival in enumerate(arrivals):
            arrival.ticket = b""
            rows.append((ticket := _TICKET.pack(_TICKET_LETTER, second, batch, number)) + _encode(arrival))
            arrival.ticket = ticket
        return rows

    def accept_losses(self) -> None:
        """Go on although rows are gone that were never taken."""

    @abstractmethod
    def made_if_missing(self) -> Iterator[Command]: ...


def _arrival_in(row: bytes) -> Arrival:
    arrival = _decode(row[_TICKET.size :])
    arrival.ticket = row[: _TICKET.size]
    return arrival


class SingleInbox(RedisInbox):
    """A hash by ticket. The write that takes an entry deletes its row."""

    source = f"""
local function before_bits(rows)
  if redis.call('EXISTS', KEYS[1]) == 0 then error({{err = 'URLSEEN_LOST queue'}}) end
  local pairs = {{}}
  for n, row in ipairs(rows) do pairs[2 * n - 1], pairs[2 * n] = row:sub(1, {_TICKET.size}), row end
  redis.call('HSET', KEYS[1], unpack(pairs))
end
"""

    def made_if_missing(self) -> Iterator[Command]:
        yield command("HSETNX", self.keys[0], MARKER, "")

    def untaken(self, arrivals: Sequence[Arrival]) -> list[Arrival]:
        found = iter(self._wire.run(command("HEXISTS", self.keys[0], x.ticket) for x in arrivals if x.ticket))
        return [arrival for arrival in arrivals if not arrival.ticket or next(found)]

    def leftovers(self) -> Iterator[list[Arrival]]:
        cursor = None
        while cursor != b"0":
            cursor, pairs = self._wire.call(command("HSCAN", self.keys[0], cursor or 0, "COUNT", 100))
            if rows := sorted(filter(None, pairs[1::2])):
                yield list(map(_arrival_in, rows))


# Returns the first and the last id of a stream, and some of the rows after an id.
_READ = """
local first = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
if not first then return redis.error_reply('URLSEEN_LOST queue') end
local found, after, size = {first[1], last[1]}, ARGV[1], 0
while size < 2^16 and after ~= last[1] do
  local row = redis.call('XRANGE', KEYS[1], '(' .. after, '+', 'COUNT', 1)[1]
  if not row then break end
  after, found[#found + 1] = row[1], row
  for _, field in ipairs(row[2]) do size = size + #field end
end
return found
"""
# Returns the tickets that a partition lacks. If there are none it moves its cursors, unless another server
# has.
_ADVANCE = """
local missing = {}
for n = 3, #ARGV do
  if not redis.call('ZSCORE', KEYS[2], ARGV[n]) then missing[#missing + 1] = ARGV[n] end
end
if #missing == 0 and (redis.call('HGET', KEYS[1], '#cursors') or '') == ARGV[1] then
  redis.call('HDEL', KEYS[1], '#cursors')
  redis.call('HSET', KEYS[1], '#cursors', ARGV[2])
end
return missing
"""
# The newest of the old rows stays, to show how far the stream was cut.
_TRIM = """
local kept = redis.call('XREVRANGE', KEYS[1], ARGV[1], '-', 'COUNT', 1)[1]
if kept then redis.call('XTRIM', KEYS[1], 'MINID', kept[1]) end
"""
_BEGIN = "if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('XADD', KEYS[1], '0-1', '', '') end"
_KEPT_SECONDS, _TICKET_SECONDS = 300, 60

_Id = tuple[int, int]
_FIRST_ID = (0, 1)


class ClusterInbox(RedisInbox):
    """A stream for each shard. Nodes fail one by one, so rows stay for minutes after they are taken.

    Each partition has a cursor for each stream, up to which it has taken all its rows, and a mark for each
    ticket that it has taken lately. A failover that takes entries from a partition takes those back with
    them.
    """

    source = """
local function before_bits(rows)
  local fields = {}
  for n, row in ipairs(rows) do fields[2 * n - 1], fields[2 * n] = '', row end
  local id = redis.call('XADD', KEYS[1], 'NOMKSTREAM', '*', unpack(fields))
  if not id then error({err = 'URLSEEN_LOST queue'}) end
end
"""

    def made_if_missing(self) -> Iterator[Command]:
        return (script(_BEGIN, [key]) for key in self.keys)

    def untaken(self, arrivals: Sequence[Arrival]) -> list[Arrival]:
        marks_keys = self._records.marks_keys
        asked = (command("ZSCORE", marks_keys[self._partition_of(x)], x.ticket) for x in arrivals if x.ticket)
        found = iter(self._wire.run(asked))
        return [arrival for arrival in arrivals if not arrival.ticket or next(found) is None]

    def leftovers(self) -> Iterator[list[Arrival]]:
        ends: list[_Id] = []
        while True:
            stored, cursors = self._cursors()
            starts = [min(column) for column in zip(*cursors, strict=True)]
            pages = self._wire.run(
                script(_READ, [x], _spelt(y)) for x, y in zip(self.keys, starts, strict=True)
            )
            firsts, lasts = ([_id(page[n]) for page in pages] for n in (0, 1))
            if any(start < first for start, first in zip(starts, firsts, strict=True)):
                if self._cursors()[0] != stored:  # Another server has gone on, and cut the streams.
                    continue
                raise self._wire.lost("part of the queue")
            ends = ends or lasts
            # A stream that has gone back ends before its cursor.
            reached = [
                _id(x[-1][0]) if x[2:] else min(y, z) for x, y, z in zip(pages, starts, lasts, strict=True)
            ]
            if reached == starts:
                return
            by_ticket = {}
            tickets: list[list[bytes]] = [[] for _ in cursors]
            for shard, (_, _, *rows) in enumerate(pages):
                for id, fields in rows:
                    for arrival in map(_arrival_in, fields[1::2]):
                        if _id(id) > cursors[partition := self._partition_of(arrival)][shard]:
                            tickets[partition].append(arrival.ticket)
                            by_ticket[arrival.ticket] = arrival
            moved = [
                [min(max(x, y), z) for x, y, z in zip(each, reached, lasts, strict=True)] for each in cursors
            ]
            pairs = zip(self._records.values_keys, self._records.marks_keys, strict=True)
            replies = self._wire.run(
                script(_ADVANCE, pair, old or b"", _encode(new), *some)
                for pair, old, new, some in zip(pairs, stored, moved, tickets, strict=True)
            )
            if missing := sorted(itertools.chain(*replies)):
                yield [by_ticket[ticket] for ticket in missing]
            elif all(x >= min(y, z) for x, y, z in zip(reached, ends, lasts, strict=True)):
                return

    def accept_losses(self) -> None:
        firsts = [_id(page[0]) for page in self._wire.run(script(_READ, [key], "0-1") for key in self.keys)]
        self._wire.run(
            command("HSET", key, "#cursors", _encode(list(map(max, cursors, firsts))))
            for key, cursors in zip(self._records.values_keys, self._cursors()[1], strict=True)
        )

    def tidy(self) -> None:
        now = self._records.look().now
        old = (int((now - _KEPT_SECONDS) * 1000), 0)
        bounds = (min(*column, old) for column in zip(*self._cursors()[1], strict=True))
        self._wire.run(
            script(_TRIM, [key], _spelt(bound)) for key, bound in zip(self.keys, bounds, strict=True)
        )
        before = _TICKET.pack(_TICKET_LETTER, int(time.time()) - _TICKET_SECONDS, b"", 0)
        self._wire.run(
            command("ZREMRANGEBYLEX", key, b"[" + _TICKET_LETTER, b"(" + before)
            for key in self._records.marks_keys
        )

    def _cursors(self) -> tuple[list[bytes | None], list[list[_Id]]]:
        stored = self._wire.run(command("HGET", key, "#cursors") for key in self._records.values_keys)
        return stored, [_decode_cursors(x) if x else [_FIRST_ID] * len(self.keys) for x in stored]

    def _partition_of(self, arrival: Arrival) -> int:
        return self._records.partition_of(arrival.host.encode())


_decode_cursors = msgpack.Decoder(list[_Id]).decode


def _spelt(id: _Id) -> str:
    return f"{id[0]}-{id[1]}"


def _id(text: bytes) -> _Id:
    milliseconds, _, number = text.partition(b"-")
    return int(milliseconds), int(number)
