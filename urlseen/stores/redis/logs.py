"""How entries reach their home on a Cluster, whose nodes fail one by one.

An entry is first written to its shard's log, in one script with its bits, so no bit outlives its entry.
The home learns from the logs, and learns again what a failover took from it. A finished entry leaves its log.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Raw, msgpack

from urlseen.frontier.entries import SLICE, Entry
from urlseen.stores.redis.home import Home, source
from urlseen_bloom.redis.layout import shard_of
from urlseen_bloom.redis.wire import command, script

APPENDING = source("log")
ROWS_A_SCRIPT = 250
_APPEND = APPENDING + "before_bits(decode(ARGV[1]))"
_READ = source() + "return {head:sub(2), between('r' .. ARGV[1] .. '\\255', 's', ARGV[2])}"
_ID_DIGITS = 26
_BEFORE_ALL, _RELEARNING = "-", "~"


class _Row(NamedTuple):
    id: str
    previous: str
    entry: Raw


class _Lesson(NamedTuple):
    shard: str
    cursor: str
    """The last row that the home knows. While it relearns: where it will end, ~, and where it is."""
    next_cursor: str
    rows: list[tuple[str, Raw]]


class Logs:
    def __init__(self, home: Home, keys: Sequence[str]) -> None:
        self.keys, self._home, self._wire = keys, home, home.wire

    def shard_of(self, entry: Entry) -> int:
        return shard_of(int.from_bytes(bytes.fromhex(entry.key[:16]), "little"), len(self.keys))

    def append(self, entries: Sequence[Entry]) -> None:
        by_shard = defaultdict(list)
        for entry in entries:
            by_shard[self.shard_of(entry)].append(entry)
        self._wire.run(
            script(_APPEND, [self.keys[shard]], msgpack.encode(some)) for shard, some in by_shard.items()
        )

    def relay(self, shards: Iterable[int] | None = None) -> bool:
        """Have the home learn all that these logs, or all logs, hold now. Say whether it lacked any."""
        behind, lacked = list(range(len(self.keys)) if shards is None else shards), False
        while behind:
            cursors = {int(text[:2]): text[2:] for text in self._home.read("c")}
            positions = (cursors.get(shard, "").rpartition(_RELEARNING)[2] for shard in behind)
            pages = self._wire.run(
                script(_READ, [self.keys[shard]], position or _BEFORE_ALL, ROWS_A_SCRIPT)
                for shard, position in zip(behind, positions, strict=True)
            )
            lessons, ends = [], []
            for shard, (last, members) in zip(behind, pages, strict=True):
                rows = [msgpack.decode(member[1 + _ID_DIGITS :], type=_Row) for member in members]
                if (cursor := cursors.get(shard, "")) != last.decode():
                    lessons.append(_lesson(shard, cursor, last.decode(), rows))
                    ends.append(last.decode())
            learnt = [
                flag for some in _in_parts(lessons) for flag in self._home.run(list[bool], "learn", some)
            ]
            behind = [
                int(lesson.shard)
                for lesson, is_learnt, last in zip(lessons, learnt, ends, strict=True)
                if not is_learnt or lesson.next_cursor != last
            ]
            lacked = lacked or bool(lessons)
        return lacked

    def drop_finished(self) -> None:
        while origins := self._home.read("x", SLICE):
            self._wire.run(
                command(
                    "ZREMRANGEBYLEX", self.keys[int(x[:2])], f"[r{x[2:]}", f"(r{x[2:]}".encode() + b"\xff"
                )
                for x in origins
            )
            self._wire.call(command("ZREM", self._home.key, *(f"x{origin}" for origin in origins)))
            if len(origins) < SLICE:
                return


def _lesson(shard: int, cursor: str, last: str, rows: list[_Row]) -> _Lesson:
    end, is_relearning, _ = cursor.partition(_RELEARNING)
    if is_relearning:
        rows = [row for row in rows if row.id <= end]
        next_cursor = f"{end}{_RELEARNING}{rows[-1].id}" if len(rows) == ROWS_A_SCRIPT else end
    elif rows and rows[0].previous == cursor:
        next_cursor = rows[-1].id
    else:  # The log or the home went back, so any row may be news.
        rows, next_cursor = [], last + _RELEARNING
    return _Lesson(f"{shard:02}", cursor, next_cursor, [(row.id, row.entry) for row in rows])


def _in_parts(lessons: Sequence[_Lesson]) -> list[list[_Lesson]]:
    parts: list[list[_Lesson]] = []
    for lesson in lessons:
        if not parts or sum(len(other.rows) for other in parts[-1]) >= ROWS_A_SCRIPT:
            parts.append([])
        parts[-1].append(lesson)
    return parts
