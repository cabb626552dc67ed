"""Judges one arriving record with the default method's score, and learns by degrees what a batch does."""

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.sparse import csr_array

from urlseen.api.matches import Match, Record, Verdict
from urlseen.files.sheet import as_string, name_key
from urlseen.records.columns import FEW_VALUES, Columns
from urlseen.records.default_method import LEAST_COSINE, Candidates, Learning
from urlseen.records.levels import Comparer
from urlseen.records.model import COSINE_BINS, LEVELS, ROUNDS, THRESHOLD, Tally, Task, count_levels
from urlseen.records.selection import is_link, is_row_id_name
from urlseen.records.settings import MAX_FIELDS, MAX_RECORD_CHARACTERS, RecordSettings
from urlseen.records.sureness import Rule, wording
from urlseen.records.table import Floats, Ints, Table
from urlseen.records.text import normalise
from urlseen.records.trigrams import LONGEST_CELL, Trigrams, hash_trigrams
from urlseen.stores.index.base import Entry, Transaction, bucket_key, check_id
from urlseen.stores.index.transaction import BUCKET_MEMBERS
from urlseen_bloom.errors import InvalidInput, TooLarge

# These bound the work for one record, whatever the index holds.
_CANDIDATES = 8
_WIDE = 20  # fields, with which half as many candidates are compared
# Holders times characters. Indexing such a value again would find no more, and cost most of the writes.
_WELL_KNOWN = 300
_COMMON = 12  # holders of a value, whose trigrams are then taken to have as many
_KEYS_SEARCHED, _CROWDED_KEYS_SEARCHED = 40, 8
_MOST_VARIANTS = 8
# The first arrivals are each compared with a few random records, to learn what chance gives.
_STRANGERS, _ARRIVALS_WITH_STRANGERS, _SAMPLE = 4, 1500, 64
# A doubtful match must not draw others after it.
_LEAST_VARIANT_SCORE = 0.63

# The first letter of an entry's id tells its kind.
_KEPT, _VARIANTS, _COUNTED, _STATISTICS = "r", "v", "c", "s"
# For each field: the levels among strangers, and then each round's tally.
_COUNTS = (1 + 3 * (ROUNDS - 1), LEVELS)
_COSINES = (ROUNDS - 1, 2, COSINE_BINS)

# Normalised, without the missing ones. Where the rule of sure merges reads more in a cell than the model,
# its wording stands under _WORDED and the name. No name starts with a space.
Fields = dict[str, str]
_WORDED = " "

_decode_variants = msgspec.msgpack.Decoder(list[Fields]).decode
_decode_fields = msgspec.msgpack.Decoder(Fields).decode


class Arrival(NamedTuple):
    id: str  # of its entry
    fields: Fields  # what the model compares
    stored: Fields  # and the wordings too
    blob: bytes
    receipt: str  # the id of the empty entry which says that this content has been learnt from

    def repeats(self, kept: Entry) -> bool:
        """A record that was stored without its wordings is known by its fields."""
        return _decode_fields(kept.blob) in (self.stored, self.fields)


class Profile(msgspec.Struct):
    """What has been seen of one field."""

    name: str
    distinct: int = 0
    counts: bytes = b""


class Statistics(msgspec.Struct):
    arrivals: int = 0
    tallied: int = 0  # fewer in an index from a release that kept no tallies
    profiles: dict[str, Profile] = {}
    cosines: bytes = b""
    sample: list[str] = []  # the ids of random kept records, while strangers are still compared


def stored_ids(id: str) -> tuple[str, str]:
    """Return the ids of a kept record's entry, and of the entry that holds its variants."""
    return _KEPT + id, _VARIANTS + id


def prepare(record: Record, settings: RecordSettings) -> Arrival:
    check_id(record.id)
    if not isinstance(record.record, Mapping):
        raise InvalidInput(f"A record must be a dict of fields, not {type(record.record).__name__}.")
    ignored = set(map(name_key, settings.ignore))
    cells = {name_key(str(name)): as_string(value) for name, value in record.record.items()}
    distinct = set(map(name_key, settings.distinct))
    cells = {name: cell for name, cell in cells.items() if name not in ignored or name in distinct}
    # As in a table, a field named "id" or "key" that holds words is no row id.
    witnesses = [name for name in sorted(cells) if name in distinct or not _is_row_id(name, cells[name])]
    cells = {name: cells[name] for name in witnesses}
    size = sum(map(len, (*cells, *cells.values())))
    if len(cells) > MAX_FIELDS or size > MAX_RECORD_CHARACTERS:
        raise TooLarge(
            f"The record has {len(cells):,} fields and {size:,} characters; the limits are {MAX_FIELDS} and "
            f"{MAX_RECORD_CHARACTERS:,}. Leave out long texts."
        )
    read = {name: _read(name, cell) for name, cell in cells.items()}
    compared = [name for name in cells if name not in ignored and not is_row_id_name(name)]
    fields = {name: read[name][0] for name in compared if read[name][0]}
    worded = {_WORDED + name: text for name, (_, text) in read.items() if text != fields.get(name, "")}
    try:
        blob = msgspec.msgpack.encode(fields | worded)
    except UnicodeEncodeError:
        raise InvalidInput("A field's name is not valid Unicode.") from None
    return Arrival(_KEPT + record.id, fields, fields | worded, blob, f"{_COUNTED}{bucket_key(blob):x}")


@functools.lru_cache(maxsize=512)  # A site's records repeat most of their cells.
def _read(name: str, cell: str) -> tuple[str, str]:
    return normalise(cell), wording(cell, name)


def _is_row_id(name: str, cell: str) -> bool:
    return is_row_id_name(name) and " " not in cell.strip()


def _wordings(fields: Fields, names: Iterable[str]) -> list[str]:
    return [fields.get(_WORDED + name) or fields.get(name, "") for name in names]


def _kind(fields: Fields, settings: RecordSettings) -> list[str]:
    """Records of different kinds are never the same."""
    return _wordings(fields, map(name_key, settings.distinct))


@functools.lru_cache(maxsize=1024)
def _value_key(field: tuple[str, str]) -> int:
    return bucket_key("\n".join(field))


class Experience:
    """What an index has learnt from the records so far, within one transaction."""

    def __init__(self, transaction: Transaction, settings: RecordSettings) -> None:
        self._transaction, self._settings = transaction, settings
        stored = transaction.get(_STATISTICS)
        self._statistics = msgspec.msgpack.decode(stored.blob, type=Statistics) if stored else Statistics()

    def save(self) -> None:
        self._transaction.put(Entry(_STATISTICS, msgspec.msgpack.encode(self._statistics)))

    def entry(self, arrival: Arrival) -> Entry:
        """Return the entry with its keys: each value, and the words and trigrams of the less usual ones."""
        keys = list(map(_value_key, arrival.fields.items()))
        held = zip(arrival.fields.values(), self._transaction.sizes(keys), strict=True)
        texts = [text for text, holders in held if holders < 2 or holders * len(text) < _WELL_KNOWN]
        keys += hash_trigrams([text[:LONGEST_CELL] for text in texts]).indices.tolist()
        keys += map(bucket_key, {word for text in texts for word in text.split()})
        if self._settings.distinct:
            keys.append(bucket_key(str(_kind(arrival.stored, self._settings))))
        return Entry(arrival.id, arrival.blob, sorted(set(keys)))

    def judge(self, arrival: Arrival, entry: Entry, learn: bool) -> Verdict:
        """Name the kept record that is most like the arrival, of the sure ones if there are any."""
        statistics, settings = self._statistics, self._settings
        known = self._candidates(arrival, entry)
        learn &= all(fields != arrival.stored for _, fields in known)
        profiles = self._profiles_with(arrival)
        scores, cosines = self._scores(arrival, [fields for _, fields in known], profiles)
        scores = _pooled(scores, [kept.id for kept, _ in known])
        close = {
            known[place][0].id: (known[place][0], float(scores[place]))
            for place in np.argsort(scores, kind="stable")
            if scores[place] >= (settings.threshold or THRESHOLD)
        }
        likely = sorted(close.values(), key=lambda found: (-found[1], found[0].id))
        sure = next((found for found in likely if self._is_sure(arrival, found[0])), None)
        merged = sure or (likely[0] if likely and settings.merge == "likely" else None)
        if learn:
            profiles = dict(list(profiles.items())[:MAX_FIELDS])
            sample = statistics.sample if merged else self._sample_with(arrival)
            self._statistics = Statistics(
                statistics.arrivals + 1, statistics.tallied + 1, profiles, cosines, sample
            )
            if merged and (settings.merge == "sure" or merged[1] >= _LEAST_VARIANT_SCORE):
                self._add_variant(merged[0], arrival, entry)
        return Verdict(bool(merged), _as_match(merged), _as_match(likely[0] if likely and not sure else None))

    def _is_sure(self, arrival: Arrival, kept: Entry) -> bool:
        """The arrival must agree with the kept record, and with each sure copy that was dropped for it."""
        new, old = arrival.stored, _decode_fields(kept.blob)
        if not self._agree(arrival, new, old):
            return False
        variants = self._variants(kept)
        if len(variants) == _MOST_VARIANTS and set(arrival.fields).difference(old, *variants):
            return False  # No room is left to hold later records to the field that this one adds.
        return all(self._agree(arrival, new, x) or not self._agree(arrival, old, x) for x in variants)

    def _agree(self, arrival: Arrival, first: Fields, second: Fields) -> bool:
        def holders(word: str) -> int:
            in_arrival = any(word in text.split() for text in arrival.fields.values())
            return self._transaction.sizes([bucket_key(word)])[0] + in_arrival

        differing = {name.removeprefix(_WORDED) for name, _ in first.items() ^ second.items()}
        names = [name for name in differing if not is_link(name)]
        return not Rule(names, holders).obstacles(_wordings(first, names), _wordings(second, names))

    def _candidates(self, arrival: Arrival, entry: Entry) -> list[tuple[Entry, Fields]]:
        """Return the likeliest kept records, each in every spelling that is known of it."""
        transaction = self._transaction
        sizes = zip(transaction.sizes(entry.keys), entry.keys, strict=True)
        held = [(size, key) for size, key in sorted(sizes) if size][:_KEYS_SEARCHED]
        rarest = [key for size, key in held if size <= BUCKET_MEMBERS]
        rarest += [key for _, key in held[len(rarest) :][:_CROWDED_KEYS_SEARCHED]]
        most = _CANDIDATES if len(arrival.fields) <= _WIDE else _CANDIDATES // 2
        kept = [other for other in transaction.candidates(rarest, most) if other.id != entry.id]
        transaction.prefetch(map(variants_id, kept), ())
        known = [(other, _decode_fields(other.blob)) for other in kept]
        kind = _kind(arrival.stored, self._settings)
        known = [(other, fields) for other, fields in known if _kind(fields, self._settings) == kind]
        # A retry must not find itself.
        return known + [
            (other, x) for other, _ in known for x in self._variants(other) if x != arrival.stored
        ]

    def _variants(self, kept: Entry) -> list[Fields]:
        stored = self._transaction.get(variants_id(kept))
        return _decode_variants(stored.blob) if stored else []

    def _add_variant(self, kept: Entry, arrival: Arrival, entry: Entry) -> None:
        """Let later records reach `kept` through this spelling, as they would in a whole table."""
        variants = self._variants(kept)
        if len(variants) < _MOST_VARIANTS:
            self._transaction.put(
                Entry(variants_id(kept), msgspec.msgpack.encode([*variants, arrival.stored]))
            )
            self._transaction.put(Entry(kept.id, kept.blob, sorted({*kept.keys, *entry.keys})))

    def _sample_with(self, arrival: Arrival) -> list[str]:
        """The ids with the lowest hashes are a fair sample, and the same one on every server."""
        if self._statistics.tallied >= _ARRIVALS_WITH_STRANGERS:
            return []
        return sorted({*self._statistics.sample, arrival.id}, key=bucket_key)[:_SAMPLE]

    def _strangers(self, arrival: Arrival) -> list[Fields]:
        sample = self._statistics.sample
        count = min(len(sample) // 10, _STRANGERS)
        ids = [sample[bucket_key(f"{n}{arrival.receipt}") % len(sample)] for n in range(count)]
        self._transaction.prefetch(ids, ())
        return [_decode_fields(entry.blob) for entry in map(self._transaction.get, ids) if entry]

    def _profiles_with(self, arrival: Arrival) -> dict[str, Profile]:
        """Return a copy of the profiles in which the arrival is counted."""
        profiles = {name: copy.copy(profile) for name, profile in self._statistics.profiles.items()}
        holders = self._transaction.sizes([_value_key(field) for field in arrival.fields.items()])
        for name, held in zip(arrival.fields, holders, strict=True):
            profiles.setdefault(name, Profile(name)).distinct += not held
        return profiles

    def _scores(
        self, arrival: Arrival, known: list[Fields], profiles: dict[str, Profile]
    ) -> tuple[Floats, bytes]:
        """Return the score of each known record, and the new tally of cosines. Count in `profiles` too."""
        statistics, scores = self._statistics, np.zeros(len(known), np.float32)
        several_things = any(profile.distinct > FEW_VALUES for profile in profiles.values())
        fields = [profile for profile in profiles.values() if profile.distinct > 1 or not several_things]
        if not known or not fields:
            return scores, statistics.cosines
        names = [profile.name for profile in fields]
        records = [arrival.fields, *known, *self._strangers(arrival)]
        rows = max(statistics.arrivals + 1, len(known) + 1)
        compare = self._comparer(names, records, rows)
        others = np.arange(1, len(records))
        compared = compare(np.zeros_like(others), others)

        counts = np.stack([_unpack(profile.counts, _COUNTS) for profile in fields], axis=1)
        cosines = _unpack(statistics.cosines, _COSINES)
        counts[0] += count_levels(compared.levels[len(known) :])
        close = np.flatnonzero(compared.cosine[: len(known)] >= LEAST_COSINE)
        if len(close):
            ranks = [[key for key in map(name_key, ranked) if key in names] for ranked in self._settings.rank]
            columns = Columns(names, np.array([profile.distinct for profile in fields]), ranks)
            pairs = np.zeros_like(close), close + 1, compared.where(close)
            tallies = [
                Tally(counts[1 + 3 * n : 4 + 3 * n], cosines[n], statistics.tallied + 1)
                for n in range(ROUNDS - 1)
            ]
            scores[close] = Learning(
                Candidates(Task.ONLINE, columns, rows, counts[0], *pairs), tallies
            ).scores()
        for place, profile in enumerate(fields):
            profile.counts = counts[:, place].tobytes()
        return scores, cosines.tobytes()

    def _comparer(self, names: list[str], records: list[Fields], rows: int) -> Comparer:
        """The arrival, which comes first, is not in the index yet, and counts as a batch would count it."""
        table = Table.from_texts([[fields.get(name, "") for name in names] for fields in records])
        codes, places = np.unique(table.codes, return_index=True)
        keys = map(
            _value_key, zip(np.array(names, object)[places % len(names)], table.values[codes], strict=True)
        )
        holders = np.zeros(len(table.values), np.int64)
        holders[codes] = self._transaction.sizes(list(keys))
        others = holders.copy()
        holders[table.codes[0]] += 1

        def frequency(hashes: Ints, of_values: csr_array) -> Ints:
            # The buckets have stopped counting the values that are well known, and need not be read for them.
            counts = np.zeros(len(hashes), np.int64)
            np.maximum.at(counts, of_values.indices, np.repeat(others, np.diff(of_values.indptr)))
            rare = counts < _COMMON
            counts[rare] = np.maximum(counts[rare], self._transaction.sizes(hashes[rare].tolist()))
            return counts

        return Comparer(table, Trigrams(table, rows, frequency), holders, rows)


def _as_match(found: tuple[Entry, float] | None) -> Match | None:
    return Match(found[0].id.removeprefix(_KEPT), round(found[1], 4)) if found else None


def _pooled(scores: Floats, ids: list[str]) -> Floats:
    """Give each spelling the mean over the close ones of its kept record, as a batch does for a cluster.

    With the best one alone, a single wrong match would draw others after it. A copy stays 1.
    """
    kept = np.unique(ids, return_inverse=True)[1]
    means = np.bincount(kept, scores) / np.maximum(np.bincount(kept, scores > 0), 1)
    return np.where(scores == 1, scores, means[kept])


def variants_id(kept: Entry | Arrival) -> str:
    return _VARIANTS + kept.id.removeprefix(_KEPT)


def _unpack(packed: bytes, shape: tuple[int, ...]) -> Floats:
    return np.frombuffer(packed, "<f8").reshape(shape).copy() if packed else np.zeros(shape, "<f8")
