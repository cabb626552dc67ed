"""Moving a queue of version 1 or 2 over.

One script takes entries out of their old key and puts them in the inbox.
"""

import secrets
import struct
import time
from collections.abc import Callable, Iterator, Sequence

from msgspec import json, msgpack

from urlseen.api.operating import Block
from urlseen.frontier.earlier import Entry1, Entry2, Host2
from urlseen.frontier.entries import SLICE, SLICE_BYTES, Arrival
from urlseen.stores.base import OldQueue, Saved
from urlseen.stores.receipts import Receipts
from urlseen.stores.redis.inbox import RedisInbox
from urlseen_bloom.redis.bits import RedisBits
from urlseen_bloom.redis.wire import Command, Wire, command, script

_OTHER_KEYS_1 = ("open", "failed", "pending", "claimed", "delayed", "turns", "hosts")
_ROWS_A_SCRIPT = 250
_LOG_ID_DIGITS = 26
_TURN_MS, _WAIT_SECONDS = 3000, 0.2
# ARGV: the command that removes a member of KEYS[2], then members, each with its row for the inbox.
_HAND_OVER = """
local rows = {}
for n = 2, #ARGV, 2 do
  if redis.call(ARGV[1], KEYS[2], ARGV[n]) == 1 then rows[#rows + 1] = ARGV[n + 1] end
end
if #rows > 0 then before_bits(rows) end
"""
_TAKE_TURN = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""


class OldKeys(OldQueue):
    """One server works at a time, while the others wait. That only saves work: any step may be repeated."""

    def __init__(self, wire: Wire, bits: RedisBits, inbox: RedisInbox, receipts: Receipts) -> None:
        self._wire, self._bits, self._inbox, self._receipts = wire, bits, inbox, receipts
        self._shards, self._us = bits.shard_prefixes, secrets.token_hex(8)
        self._home, self._turn = f"{self._shards[0]}queue", f"{self._shards[0]}upgrading"
        self._steps: Iterator[Saved] | None = None

    def keys_of(self, version: int) -> list[str]:
        if version == 1:
            return [f"{shard}queue:entries" for shard in self._shards]
        return [self._home, *(f"{shard}log" for shard in self._shards if len(self._shards) > 1)]

    def exists(self) -> bool:
        return any(self._wire.run(command("EXISTS", key) for key in (*self.keys_of(1), self._home)))

    def left(self) -> int:
        counts = [command("HLEN", key) for key in self.keys_of(1)] + [
            command("ZLEXCOUNT", self._home, "[e", "(f")
        ]
        return sum(self._wire.run(counts))

    def move_some(self, take: Callable[[Saved], None]) -> bool:
        if not self._wire.call(script(_TAKE_TURN, [self._turn], self._us, _TURN_MS)):
            self._steps = None
            time.sleep(_WAIT_SECONDS)
            return self.exists()
        steps, self._steps = self._steps or self._all_steps(), None
        if (saved := next(steps, None)) is None:
            self._wire.call(command("DEL", self._turn))
            return False
        take(saved)
        self._steps = steps
        return True

    def _all_steps(self) -> Iterator[Saved]:
        shards = [n for n, x in enumerate(self._wire.run(command("EXISTS", x) for x in self.keys_of(1))) if x]
        if shards:
            # Without this field the scripts of version 1 take a shard for damaged, and leave it alone.
            self._wire.run(command("HSET", self.keys_of(1)[n], "#moving", "") for n in shards)
            self._wire.run(command("HDEL", self.keys_of(1)[n], "#round") for n in shards)
            self._move_receipts()
        for shard in shards:
            yield from self._move_shard(shard)
        yield Saved([json.decode(member[1:], type=Block) for member in self._members(self._home, b"b", -1)])
        while members := self._members(self._home, b"h", _ROWS_A_SCRIPT):
            yield Saved(hosts=[msgpack.decode(x.partition(b"\0")[2], type=Host2).upgraded() for x in members])
            self._wire.call(command("ZREM", self._home, *members))
        for shard, log in enumerate(self.keys_of(2)[1:]):
            yield from self._move_log(shard, log)
        while self._move_from_home():
            yield Saved()
        self._wire.call(command("UNLINK", self._home))

    def _move_from_home(self) -> bool:
        members = self._members(self._home, b"e", SLICE)
        entries = [msgpack.decode(member[9:], type=Entry2) for member in members]
        size = count = 0
        while count < len(entries) and size < SLICE_BYTES:
            size, count = size + entries[count].size, count + 1
        with_payloads = [entry for entry in entries[:count] if entry.size]
        asked = (_first(self._home, b"p" + struct.pack(">d", entry.number)) for entry in with_payloads)
        for entry, found in zip(with_payloads, self._wire.run(asked), strict=True):
            entry.payload = found[0][9:].decode() if found else ""
        self._hand_over(
            0, "ZREM", self._home, members[:count], [entry.upgraded() for entry in entries[:count]]
        )
        return bool(members)

    def _move_log(self, shard: int, log: str) -> Iterator[Saved]:
        """On a Cluster, a row of a shard's log counts only if the home has neither its entry nor its end."""
        while members := self._members(log, b"r", _ROWS_A_SCRIPT):
            rows = [msgpack.decode(x[1 + _LOG_ID_DIGITS :], type=tuple[str, str, Entry2]) for x in members]
            signs = (
                x for id, _, entry in rows for x in (f"k{entry.key}{entry.ticket}\0", f"x{shard:02}{id}")
            )
            known = self._wire.run(_first(self._home, sign.encode()) for sign in signs)
            news = [n for n in range(len(rows)) if not (known[2 * n] or known[2 * n + 1])]
            self._hand_over(
                shard, "ZREM", log, [members[n] for n in news], [rows[n][2].upgraded() for n in news]
            )
            self._wire.call(command("ZREM", log, *members))
            yield Saved()
        self._wire.call(command("UNLINK", log))

    def _move_shard(self, shard: int) -> Iterator[Saved]:
        prefix, cursor = f"{self._shards[shard]}queue:", None
        while cursor != b"0":
            cursor, fields = self._wire.call(
                command("HSCAN", f"{prefix}entries", cursor or 0, "COUNT", SLICE)
            )
            packed = [value for key, value in zip(fields[::2], fields[1::2], strict=True) if key[:1] != b"#"]
            old = sorted(
                (msgpack.decode(value, type=Entry1) for value in packed), key=lambda entry: entry.number
            )
            delayed = [entry for entry in old if entry.state == "delayed"]
            ends = self._wire.run(command("ZSCORE", f"{prefix}delayed", entry.key) for entry in delayed)
            for entry, end in zip(delayed, ends, strict=True):
                entry.due = float(end or 1)
            members = [entry.key.encode() for entry in old]
            self._hand_over(shard, "HDEL", f"{prefix}entries", members, [entry.upgraded() for entry in old])
            if old:
                yield Saved()
        self._wire.run([command("UNLINK", prefix + name) for name in _OTHER_KEYS_1])
        self._wire.call(command("UNLINK", f"{prefix}entries"))

    def _move_receipts(self) -> None:
        with self._wire.translated():
            pattern = f"{self._bits.key_prefix}receipt:*"
            keys = [
                key.decode()
                for node in self._wire.primaries()
                for key in node.scan_iter(pattern, count=10_000)
            ]
        for start in range(0, len(keys), _ROWS_A_SCRIPT):
            some = keys[start : start + _ROWS_A_SCRIPT]
            stored = zip(some, self._wire.run(command("GET", key) for key in some), strict=True)
            self._receipts.adopt(
                [(bytes.fromhex(key.rpartition(":")[2]), value) for key, value in stored if value]
            )

    def _hand_over(
        self, shard: int, removal: str, key: str, members: Sequence[bytes], arrivals: list[Arrival]
    ) -> None:
        words = [word for pair in zip(members, self._inbox.rows(arrivals), strict=True) for word in pair]
        source, step = self._inbox.source + _HAND_OVER, 2 * _ROWS_A_SCRIPT
        self._wire.run(
            script(source, [self._inbox.keys[shard], key], removal, *words[start : start + step])
            for start in range(0, len(words), step)
        )

    def _members(self, key: str, letter: bytes, count: int) -> list[bytes]:
        members: list[bytes] = self._wire.call(_first(key, letter, count))
        return members


def _first(key: str, prefix: bytes, count: int = 1) -> Command:
    return command("ZRANGEBYLEX", key, b"[" + prefix, b"(" + prefix + b"\xff", "LIMIT", 0, count)
