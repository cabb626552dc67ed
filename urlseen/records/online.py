"""The records that were kept, and the question asked of them one record at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from urlseen.api.matches import IndexSettings, Record, Verdict, check_merge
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
        self,
        *,
        threshold: float | None = None,
        ignore: Sequence[str] = (),
        rank: Ranks = (),
        merge: str | None = None,
        distinct: Sequence[str] = (),
    ) -> IndexSettings:
        """Fix the settings, before the first record. Raise Conflict if others are stored already.

        Only `merge` can be changed later.
        """
        check_threshold(threshold)
        check_merge("sure" if merge is None else merge)
        given = {"threshold": threshold, "ignore": ignore, "rank": read_ranks(rank), "distinct": distinct}
        with self._index.writing() as transaction:
            stored = transaction.parameters or {}
            try:
                settings = _settings({**stored, **{name: value for name, value in given.items() if value}})
            except msgspec.ValidationError as error:
                raise InvalidInput(f"Give ignore, rank and distinct as lists of names: {error}.") from None
            transaction.require(_parameters(settings))
            if merge:
                settings = msgspec.structs.replace(settings, merge=merge)
                transaction.amend(_parameters(settings))
        return IndexSettings(msgspec.structs.asdict(settings))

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
            settings = msgspec.structs.replace(settings, merge=_settings(transaction.parameters).merge)
            transaction.require(_parameters(settings))
            transaction.prefetch((id for x in arrivals for id in (x.id, variants_id(x), x.receipt)), ())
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
    """`merge` and `distinct` are stored only where they are set."""
    parameters = {"version": VERSION, **msgspec.structs.asdict(settings)}
    unset: tuple[object, ...] = ("merge", "sure"), ("distinct", [])
    return dict(item for item in parameters.items() if item not in unset)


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
            keys += len(arrival.blob)  # about one for each character
        if len(batch) >= _TRANSACTION_RECORDS or keys >= _TRANSACTION_KEYS:
            yield batch
            batch, keys = [], 0
    if batch:
        yield batch


def _decide(transaction: Transaction, experience: Experience, arrival: Arrival, keep: bool) -> Verdict:
    old = transaction.get(arrival.id)
    if old and arrival.repeats(old):
        # Others may have been dropped in its favour, so it stays whatever has come since.
        return _NEW
    entry = experience.entry(arrival)
    # A retry or a second crawl must not make duplicates look commoner than they are.
    verdict = experience.judge(arrival, entry, learn=keep and transaction.get(arrival.receipt) is None)
    if keep:
        transaction.delete(variants_id(entry))
    if keep and verdict.match:
        transaction.delete(entry.id)
        if verdict.match.similarity < 1:
            transaction.put(Entry(arrival.receipt, b""))
    elif keep:
        transaction.put(entry)
    return verdict
