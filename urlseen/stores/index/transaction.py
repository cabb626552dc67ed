"""What an index holds and how it changes, written once over any store's tables.

An entry is an id, a blob, and two kinds of 64-bit hashes that lead back to it. *Keys* are few, and are
looked up as often as they are added. *Marks* are many, and are looked up rarely. Both only name candidates:
whoever answers "seen" has compared a blob that was really there.
"""

import hashlib
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import msgspec

from urlseen_bloom.errors import Conflict, DataLost, InvalidInput, TooLarge

FORMAT_VERSION = 1
MAX_ID_BYTES = 64 * 1024
# A bucket counts all its entries and names the newest, so that a crowded one costs no more to read.
BUCKET_MEMBERS = 64
# A mark names its oldest entries.
MARK_MEMBERS = 32

Table = Literal["state", "ids", "entries", "buckets"]
TABLES: tuple[Table, ...] = ("state", "ids", "entries", "buckets")
# Rows by key, which is bytes in "ids" and an integer elsewhere. An empty value stands for no row.
Rows = dict[Any, bytes]
Parameters = Mapping[str, Any]

NUMBER = struct.Struct("<I")


class Entry(msgspec.Struct, array_like=True, frozen=True):
    id: str
    blob: bytes
    keys: Sequence[int] = ()  # distinct signed 64-bit integers, such as `bucket_key` gives
    marks: bytes = b""  # distinct little-endian 64-bit hashes, joined


class State(msgspec.Struct):
    version: int = FORMAT_VERSION
    parameters: dict[str, Any] | None = None
    count: int = 0
    last_number: int = 0
    keyless: int = 0


class Tables(Protocol):
    """A store's side of one transaction."""

    def read(self, table: Table, keys: list[Any]) -> Rows:
        """Return the rows that exist."""

    def read_marks(self, marks: bytes) -> dict[int, list[int]]:
        """Return up to MARK_MEMBERS entry numbers for each mark that has any."""

    def commit(self, rows: dict[Table, Rows], unmark: dict[int, bytes], mark: dict[int, bytes]) -> None:
        """Write the rows, remove some entries' marks and add others', all or nothing."""


def bucket_key(name: str | bytes) -> int:
    data = name.encode(errors="surrogatepass") if isinstance(name, str) else name
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little", signed=True)


def check_id(id: object) -> None:
    if not isinstance(id, str) or not id:
        raise InvalidInput(f"An id must be a string that is not empty, not {id!r:.40}.")
    try:
        size = len(id.encode())
    except UnicodeEncodeError:
        raise InvalidInput(f"The id {id!r:.60} is not valid Unicode.") from None
    if size > MAX_ID_BYTES:
        raise TooLarge(f"An id has {size:,} bytes; the limit is {MAX_ID_BYTES:,}.")


def check_version(version: int) -> None:
    if version != FORMAT_VERSION:
        raise Conflict(
            f"The index has format {version}, and this program reads {FORMAT_VERSION}: upgrade urlseen."
        )


def unpack_numbers(packed: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(packed) // NUMBER.size}I", packed)


def without_number(packed: bytes, number: int) -> bytes:
    return b"".join(NUMBER.pack(other) for other in unpack_numbers(packed) if other != number)


_decode_entry = msgspec.msgpack.Decoder(Entry).decode


class Transaction:
    """A view of an index that includes its own changes. Only `Index.writing` keeps them."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._rows: dict[Table, Rows] = {table: {} for table in TABLES}
        self._changed: dict[Table, Rows] = {table: {} for table in TABLES}
        self._entries: dict[int, Entry | None] = {}
        self._unmark: dict[int, bytes] = {}
        self._mark: dict[int, bytes] = {}
        stored = self._load("state", [0])[0]
        try:
            self._state = msgspec.json.decode(stored, type=State) if stored else State()
        except msgspec.DecodeError as error:
            raise DataLost(f"The index is damaged ({error}): restore it from a snapshot.") from error
        check_version(self._state.version)

    @property
    def parameters(self) -> Parameters | None:
        """What was first passed to `require`; None in an index that was never written."""
        return self._state.parameters

    @property
    def count(self) -> int:
        return self._state.count

    @property
    def matchable(self) -> int:
        """How many entries have keys. The others are notes that the index's owner keeps."""
        return self._state.count - self._state.keyless

    @property
    def last_number(self) -> int:
        """Entries are numbered from 1 as their ids first arrive."""
        return self._state.last_number

    def require(self, parameters: Parameters) -> None:
        """Store whatever decides the keys and blobs (JSON values), or refuse if others are stored."""
        stored = self._state.parameters
        if stored is None:
            self._state.parameters = dict(parameters)
            self._save_state()
            return
        for name in {**stored, **parameters}:
            if stored.get(name) != parameters.get(name):
                raise Conflict(
                    f"The index was built with {name}={stored.get(name)}, not {parameters.get(name)}: "
                    "leave that setting out, or use another filter."
                )

    def amend(self, parameters: Parameters) -> None:
        """Replace the parameters, for a change on which no key or blob depends."""
        self._state.parameters = dict(parameters)
        self._save_state()

    def prefetch(self, ids: Iterable[str], keys: Iterable[int]) -> None:
        """Read in two calls what a batch is about to ask for one by one."""
        self._load("ids", [id.encode() for id in ids])
        self._load("buckets", keys)

    def get(self, id: str) -> Entry | None:
        return self._find(id)[1]

    def sizes(self, keys: Sequence[int]) -> list[int]:
        """Return how many entries have each key."""
        buckets = self._load("buckets", keys)
        return [int.from_bytes(buckets[key][: NUMBER.size], "little") for key in keys]

    def candidates(self, keys: Sequence[int], limit: int) -> list[Entry]:
        """Return up to `limit` entries that have any of the keys; first those with many, and rare ones."""
        buckets = self._load("buckets", keys)
        scores: dict[int, float] = {}
        for bucket in filter(None, map(buckets.__getitem__, keys)):
            size, *members = unpack_numbers(bucket)
            for number in members:
                scores[number] = scores.get(number, 0) + 1 / size
        if not scores:
            return []
        newest_first = sorted(scores, reverse=True)
        best = sorted(newest_first, key=scores.__getitem__, reverse=True)[:limit]
        return list(self.entries(best).values())

    def marked(self, marks: bytes) -> dict[int, list[int]]:
        """Return the numbers of up to MARK_MEMBERS committed entries for each mark that has any."""
        return self._tables.read_marks(marks)

    def entries(self, numbers: Sequence[int]) -> dict[int, Entry]:
        """Return those that exist, in the order asked."""
        if missing := [number for number in numbers if number not in self._entries]:
            rows = self._tables.read("entries", missing)
            try:
                self._entries |= {n: _decode_entry(rows[n]) if n in rows else None for n in missing}
            except msgspec.DecodeError as error:
                raise DataLost(f"The index is damaged ({error}): restore it from a snapshot.") from error
        return {number: entry for number in numbers if (entry := self._entries[number])}

    def put(self, entry: Entry) -> None:
        """Add an entry, in place of any with its id."""
        number, old = self._find(entry.id)
        if old:
            self._unlink(number, old)
        else:
            self._state.count += 1
            number = self._state.last_number = self._state.last_number + 1
        self._state.keyless += not entry.keys
        member = NUMBER.pack(number)
        self._write("ids", {entry.id.encode(): member})
        self._entries[number] = entry
        self._changed["entries"][number] = msgspec.msgpack.encode(entry)
        if entry.marks:
            self._mark[number] = entry.marks
        buckets = self._load("buckets", entry.keys)
        alone = NUMBER.pack(1) + member
        self._write("buckets", {k: _joined(buckets[k], member) if buckets[k] else alone for k in entry.keys})

    def delete(self, id: str) -> bool:
        """Remove an entry, and return whether there was one."""
        number, old = self._find(id)
        if not old:
            return False
        self._unlink(number, old)
        self._write("ids", {id.encode(): b""})
        self._entries[number] = None
        self._changed["entries"][number] = b""
        self._state.count -= 1
        return True

    def commit(self) -> None:
        if self._changed["entries"]:
            self._save_state()
        self._tables.commit(self._changed, self._unmark, self._mark)

    def _find(self, id: str) -> tuple[int, Entry | None]:
        key = id.encode()
        number = int.from_bytes(self._load("ids", [key])[key], "little")
        entry = self.entries([number]).get(number) if number else None
        # Once Redis has evicted the state, a number may have gone to another id.
        return number, entry if entry and entry.id == id else None

    def _unlink(self, number: int, entry: Entry) -> None:
        buckets = self._load("buckets", entry.keys)
        self._write("buckets", {key: _left(buckets[key], number) for key in entry.keys})
        self._mark.pop(number, None)
        # An index from before this count began has notes that are not in it.
        self._state.keyless = max(self._state.keyless - (not entry.keys), 0)
        if entry.marks:
            self._unmark.setdefault(number, entry.marks)

    def _load(self, table: Table, keys: Iterable[Any]) -> Rows:
        rows = self._rows[table]
        if missing := {key: b"" for key in keys if key not in rows}:
            rows |= missing
            rows |= self._tables.read(table, list(missing))
        return rows

    def _write(self, table: Table, rows: Rows) -> None:
        self._rows[table] |= rows
        self._changed[table] |= rows

    def _save_state(self) -> None:
        self._write("state", {0: msgspec.json.encode(self._state)})


def _joined(bucket: bytes, member: bytes) -> bytes:
    (size,) = NUMBER.unpack_from(bucket)
    members = bucket[NUMBER.size :] + member
    return NUMBER.pack(size + 1) + members[-BUCKET_MEMBERS * NUMBER.size :]


def _left(bucket: bytes, number: int) -> bytes:
    size = int.from_bytes(bucket[: NUMBER.size], "little")
    return NUMBER.pack(size - 1) + without_number(bucket[NUMBER.size :], number) if size > 1 else b""
