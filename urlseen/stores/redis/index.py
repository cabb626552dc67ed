"""An index in Redis or Redis Cluster.

All its keys lie in one slot. A commit is then one script, which writes only if its author still holds
the lock, and a failover keeps or loses whole commits.
"""

import contextlib
import random
import secrets
import struct
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from urlseen.stores.index.base import WAIT_SECONDS, Index
from urlseen.stores.index.transaction import (
    MARK_MEMBERS,
    NUMBER,
    Rows,
    Table,
    Tables,
    unpack_numbers,
    without_number,
)
from urlseen_bloom.errors import Unavailable
from urlseen_bloom.redis.wire import Wire, command, script

# How long a killed writer holds up the others. A live one renews it with each read.
LEASE_MILLISECONDS = 5000
# Rows are spread over this many hashes, so that no key grows too large to migrate.
_SHARDS = 256
_FIELDS_PER_READ = 10_000
_POLL_SECONDS = 0.004
_MARK = struct.Struct("<Q")

# In both scripts KEYS[1] is the lock and ARGV[1] its token; a row is named by a place in KEYS and a field.
_READ = """
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
local values = {}
for i = 3, #ARGV, 2 do
    values[#values + 1] = redis.call('HGET', KEYS[tonumber(ARGV[i])], ARGV[i + 1]) or ''
end
return values
"""
_COMMIT = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
-- First, because Redis refuses a script for want of memory only until its first write.
redis.call('DEL', KEYS[1])
for i = 2, #ARGV, 3 do
    local key, field, value = KEYS[tonumber(ARGV[i])], ARGV[i + 1], ARGV[i + 2]
    if value == '' then redis.call('HDEL', key, field) else redis.call('HSET', key, field, value) end
end
return 1
"""


class RedisIndex(Index):
    def __init__(self, wire: Wire, prefix: str) -> None:
        self._wire = wire
        self._prefix = f"{prefix}{{{zlib.crc32(prefix.encode()):08x}}}:"
        # This process's threads queue here, and only one of them polls Redis.
        self._turn = threading.Lock()

    def close(self) -> None:
        """The connections belong to the wire."""

    @contextlib.contextmanager
    def _open(self, write: bool) -> Iterator[Tables]:
        tables = _RedisTables(self._wire, self._prefix)
        if write:
            deadline = time.monotonic() + WAIT_SECONDS
            with self._turn, tables.locked(deadline):
                yield tables
        else:
            yield tables


class _RedisTables:
    def __init__(self, wire: Wire, prefix: str) -> None:
        self._wire = wire
        self._prefix = prefix
        self._lock = prefix + "lock"
        self._token = secrets.token_hex(16)

    @contextlib.contextmanager
    def locked(self, deadline: float) -> Iterator[None]:
        """Hold the lock until `commit`, which frees it."""
        try:
            while not self._wire.call(
                command("SET", self._lock, self._token, "NX", "PX", LEASE_MILLISECONDS)
            ):
                if time.monotonic() > deadline:
                    raise Unavailable("Other writers keep the index busy: try again.")
                time.sleep(random.uniform(0, _POLL_SECONDS))
            yield
        except BaseException:
            with contextlib.suppress(Unavailable):
                self._run(_COMMIT, [], [])
            raise

    def read(self, table: Table, keys: list[Any]) -> Rows:
        values = self._values([_field(table, key) for key in keys])
        return {key: value for key, value in zip(keys, values, strict=True) if value}

    def read_marks(self, marks: bytes) -> dict[int, list[int]]:
        fields = _mark_fields(marks)
        return {
            _MARK.unpack_from(field, 1)[0]: sorted(unpack_numbers(value))
            for field, value in zip(fields, self._values(fields), strict=True)
            if value
        }

    def commit(self, rows: dict[Table, Rows], unmark: dict[int, bytes], mark: dict[int, bytes]) -> None:
        changes = self._mark_changes(unmark, mark)
        changes |= {_field(table, key): value for table in rows for key, value in rows[table].items()}
        if not self._run(_COMMIT, [], changes.items()):
            raise Unavailable("The lock on the index expired, and nothing was recorded: try again.")

    def _mark_changes(self, unmark: dict[int, bytes], mark: dict[int, bytes]) -> dict[bytes, bytes]:
        fields = _mark_fields(b"".join([*unmark.values(), *mark.values()]))
        members = dict(zip(fields, self._values(fields), strict=True))
        for number, marks in unmark.items():
            for field in _mark_fields(marks):
                members[field] = without_number(members[field], number)
        for number, marks in mark.items():
            member = NUMBER.pack(number)
            for field in _mark_fields(marks):
                members[field] = (members[field] + member)[: MARK_MEMBERS * NUMBER.size]
        return members

    def _values(self, fields: list[bytes]) -> list[bytes]:
        values: list[bytes] = []
        for start in range(0, len(fields), _FIELDS_PER_READ):
            values += self._run(_READ, [LEASE_MILLISECONDS], zip(fields[start : start + _FIELDS_PER_READ]))
        return values

    def _run(self, source: str, arguments: list[Any], rows: Iterable[tuple[bytes, ...]]) -> Any:
        places: dict[int, int] = {}
        for row in rows:
            arguments.append(places.setdefault(zlib.crc32(row[0]) % _SHARDS, len(places) + 2))
            arguments += row
        keys = [self._lock, *(f"{self._prefix}{shard}" for shard in places)]
        return self._wire.call(script(source, keys, self._token, *arguments))


def _field(table: Table, key: int | bytes) -> bytes:
    return table[:1].encode() + (key if isinstance(key, bytes) else key.to_bytes(8, "little", signed=True))


def _mark_fields(marks: bytes) -> list[bytes]:
    return [b"m" + marks[start : start + _MARK.size] for start in range(0, len(marks), _MARK.size)]
