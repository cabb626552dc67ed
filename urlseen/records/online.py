"""The records that were kept, and the question asked of them one record at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from urlseen.api.matches import Record, Verdict
from urlseen.records.arrivals import Arrival, Experience, prepare, stored_ids, variants_id
from urlseen.records.settings import Ranks, RecordSettings, check_threshold, read_ranks
from urlseen.stores.index.base import Entry, Index, Transaction, check_id
from urlseen_bloom.errors import InvalidInput

# Decides the keys and the blobs: raise it when normalising or hashing changes.
VERSION = 1
# Other writers wait for one transaction.
_TRANSACTION_RECORDS = 32
_TRANSACTION_KEYS = 20_000

_NEW = Verdict(seen=False)


class RecordIndex:
    """Duplicate records, one at a time. Safe across threads, processes and servers."""

    def __init__(self, index: Index) -> None:
        self._index = index

    @property
    def settings(self) -> RecordSettings:
        """The stored settings, or the defaults if there are none yet."""
        return _settings(self._index.parameters())

    def configure(
        self, *, threshold: float | None = None, ignore: Sequence[str] = (), rank: Ranks = ()
    ) -> RecordSettings:
        """Fix the settings, before the first record. Raise Conflict if others are stored already."""
        check_threshold(threshold)
        given = {"threshold": threshold, "ignore": ignore, "rank": read_ranks(rank)}
        with self._index.writing() as transaction:
            stored = transaction.parameters or {}
            try:
                settings = _settings({**stored, **{name: value for name, value in given.items() if value}})
            except msgspec.ValidationError as error:
                raise InvalidInput(f"Give ignore and rank as lists of names: {error}.") from None
            transaction.require(_parameters(settings))
        return settings

    def seen(self, id: str, record: Mapping[str, Any]) -> Verdict:
        """Return whether a kept record describes the same thing. If none does, keep this one."""
        return self._one(id, record, keep=True)

    def check(self, id: str, record: Mapping[str, Any]) -> Verdict:
        """Return what `seen` would, and record nothing."""
        return self._one(id, record, keep=False)

    def seen_many(self, records: Iterable[Record]) -> list[Verdict | None]:
        """Return `seen` for each record in order, or None for one that it would refuse."""
        return self._many(records, keep=True)

    def check_many(self, records: Iterable[Record]) -> list[Verdict | None]:
        """Return `check` for each record, or None for one that it would refuse."""
        return self._many(records, keep=False)

    def forget(self, ids: Iterable[str]) -> int:
        """Delete records, and return how many of them were kept."""
        if isinstance(ids, str):
            raise InvalidInput("`ids` is a list of ids; put a single one in a list.")
        ids = list(ids)
        for id in ids:
            check_id(id)
        forgotten = self._index.forget(stored_ids(id)[0] for id in ids)
        self._index.forget(stored_ids(id)[1] for id in ids)
        return forgotten

    def _one(self, id: str, record: Mapping[str, Any], keep: bool) -> Verdict:
        (answer,) = answers(self._index, [Record(id, record)], keep)  # type: ignore[arg-type]
        if isinstance(answer, InvalidInput):
            raise answer
        return answer

    def _many(self, records: Iterable[Record], keep: bool) -> list[Verdict | None]:
        return [a if isinstance(a, Verdict) else None for a in answers(self._index, records, keep)]


def answers(index: Index, records: Iterable[Record], keep: bool) -> list[Verdict | InvalidInput]:
    """Return each record's verdict, or the reason why it is refused. With `keep`, store the new ones."""
    settings = _settings(index.parameters())
    found: list[Verdict | InvalidInput] = []
    for batch in _prepared(records, settings):
        arrivals = [arrival for arrival in batch if isinstance(arrival, Arrival)]
        with index.writing() if keep else index.reading() as transaction:
            transaction.require(_parameters(settings))
            transaction.prefetch(
                (
                    id
                    for arrival in arrivals
                    for id in (arrival.entry.id, variants_id(arrival.entry), arrival.receipt)
                ),
                (key for arrival in arrivals for key in arrival.entry.keys),
            )
            experience = Experience(transaction, settings)
            found += [
                _decide(transaction, experience, arrival, keep) if isinstance(arrival, Arrival) else arrival
                for arrival in batch
            ]
            experience.save()
    return found


def _settings(parameters: Mapping[str, Any] | None) -> RecordSettings:
    return msgspec.convert(parameters or {}, RecordSettings)


def _parameters(settings: RecordSettings) -> dict[str, Any]:
    return {"version": VERSION, **msgspec.structs.asdict(settings)}


def _prepared(records: Iterable[Record], settings: RecordSettings) -> Iterator[list[Arrival | InvalidInput]]:
    batch: list[Arrival | InvalidInput] = []
    keys = 0
    for record in records:
        if not isinstance(record, Record):
            raise InvalidInput(f"A batch holds urlseen.Record objects, not {type(record).__name__}.")
        try:
            arrival = prepare(record, settings)
        except InvalidInput as error:
            batch.append(error)
        else:
            batch.append(arrival)
            keys += len(arrival.entry.keys)
        if len(batch) >= _TRANSACTION_RECORDS or keys >= _TRANSACTION_KEYS:
            yield batch
            batch, keys = [], 0
    if batch:
        yield batch


def _decide(transaction: Transaction, experience: Experience, arrival: Arrival, keep: bool) -> Verdict:
    entry = arrival.entry
    old = transaction.get(entry.id)
    if old and old.blob == entry.blob:
        # Others may have been dropped in its favour, so it stays whatever has come since.
        return _NEW
    # A retry or a second crawl must not make duplicates look commoner than they are.
    match = experience.match(arrival, learn=keep and transaction.get(arrival.receipt) is None)
    if keep:
        transaction.delete(variants_id(entry))
    if keep and match:
        transaction.delete(entry.id)
        if match.similarity < 1:
            transaction.put(Entry(arrival.receipt, b""))
    elif keep:
        transaction.put(entry)
    return Verdict(True, match) if match else _NEW
