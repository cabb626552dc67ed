"""Judges one arriving record with the default method's score, and learns by degrees what a batch does."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from urlseen.api.matches import Match, Record
from urlseen.records.columns import FEW_VALUES, Columns
from urlseen.records.default_method import LEAST_COSINE, Candidates, Learning
from urlseen.records.levels import Comparer
from urlseen.records.model import COSINE_BINS, LEVELS, ROUNDS, THRESHOLD, Tally, Task, count_levels
from urlseen.records.selection import is_row_id_name
from urlseen.records.settings import MAX_FIELDS, MAX_RECORD_CHARACTERS, RecordSettings
from urlseen.records.sheet import name_key
from urlseen.records.table import Floats, Ints, Table
from urlseen.records.text import as_string, normalise
from urlseen.records.trigrams import Trigrams, hash_trigrams
from urlseen.stores.index.base import Entry, Transaction, bucket_key, check_id
from urlseen_bloom.errors import InvalidInput, TooLarge

# These bound the work for one record, whatever the index holds.
_CANDIDATES = 8
_KEYS_SEARCHED = 40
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

Fields = dict[str, str]  # normalised, without the missing ones

_decode_variants = msgspec.msgpack.Decoder(list[Fields]).decode
_decode_fields = msgspec.msgpack.Decoder(Fields).decode


class Arrival(NamedTuple):
    fields: Fields
    entry: Entry
    receipt: str  # the id of the empty entry which says that this content has been learnt from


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
    cells = {name: cell for name, cell in cells.items() if name not in ignored and not is_row_id_name(name)}
    size = sum(map(len, (*cells, *cells.values())))
    if len(cells) > MAX_FIELDS or size > MAX_RECORD_CHARACTERS:
        raise TooLarge(
            f"The record has {len(cells):,} fields and {size:,} characters; the limits are {MAX_FIELDS} and "
            f"{MAX_RECORD_CHARACTERS:,}. Leave out long texts."
        )
    fields = {name: text for name in sorted(cells) if (text := normalise(cells[name]))}
    try:
        blob = msgspec.msgpack.encode(fields)
    except UnicodeEncodeError:
        raise InvalidInput("A field's name is not valid Unicode.") from None
    keys = {
        *hash_trigrams(list(fields.values())).indices.tolist(),
        *(bucket_key(word) for text in fields.values() for word in text.split()),
        *map(_value_key, fields.items()),
    }
    return Arrival(fields, Entry(_KEPT + record.id, blob, sorted(keys)), f"{_COUNTED}{bucket_key(blob):x}")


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

    def match(self, arrival: Arrival, learn: bool) -> Match | None:
        """Return the kept record that is most like the arrival, if it reaches the threshold."""
        statistics = self._statistics
        known = self._candidates(arrival)
        learn &= all(fields != arrival.fields for _, fields in known)
        profiles = self._profiles_with(arrival)
        scores, cosines = self._scores(arrival, [fields for _, fields in known], profiles)
        scores = _pooled(scores, [entry.id for entry, _ in known])
        is_new = not known or scores.max() < (self._settings.threshold or THRESHOLD)
        if learn:
            profiles = dict(list(profiles.items())[:MAX_FIELDS])
            sample = self._sample_with(arrival) if is_new else statistics.sample
            self._statistics = Statistics(
                statistics.arrivals + 1, statistics.tallied + 1, profiles, cosines, sample
            )
        if is_new:
            return None
        kept = known[scores.argmax()][0]
        if learn and scores.max() >= _LEAST_VARIANT_SCORE:
            self._add_variant(kept, arrival)
        return Match(kept.id.removeprefix(_KEPT), round(float(scores.max()), 4))

    def _candidates(self, arrival: Arrival) -> list[tuple[Entry, Fields]]:
        """Return the likeliest kept records, each in every spelling that is known of it."""
        transaction, entry = self._transaction, arrival.entry
        sizes = zip(transaction.sizes(entry.keys), entry.keys, strict=True)
        rarest = [key for size, key in sorted(sizes) if size][:_KEYS_SEARCHED]
        kept = [other for other in transaction.candidates(rarest, _CANDIDATES) if other.id != entry.id]
        transaction.prefetch(map(variants_id, kept), ())
        known = [(other, _decode_fields(other.blob)) for other in kept]
        # A retry must not find itself.
        return known + [(other, x) for other in kept for x in self._variants(other) if x != arrival.fields]

    def _variants(self, kept: Entry) -> list[Fields]:
        stored = self._transaction.get(variants_id(kept))
        return _decode_variants(stored.blob) if stored else []

    def _add_variant(self, kept: Entry, arrival: Arrival) -> None:
        """Let later records reach `kept` through this spelling, as they would in a whole table."""
        variants = self._variants(kept)
        if len(variants) < _MOST_VARIANTS:
            self._transaction.put(
                Entry(variants_id(kept), msgspec.msgpack.encode([*variants, arrival.fields]))
            )
            self._transaction.put(Entry(kept.id, kept.blob, sorted({*kept.keys, *arrival.entry.keys})))

    def _sample_with(self, arrival: Arrival) -> list[str]:
        """The ids with the lowest hashes are a fair sample, and the same one on every server."""
        if self._statistics.tallied >= _ARRIVALS_WITH_STRANGERS:
            return []
        return sorted({*self._statistics.sample, arrival.entry.id}, key=bucket_key)[:_SAMPLE]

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
        holders[table.codes[0]] += 1

        def frequency(hashes: Ints) -> Ints:
            return np.array(self._transaction.sizes(hashes.tolist()), np.int64)

        return Comparer(table, Trigrams(table, rows, frequency), holders, rows)


def _pooled(scores: Floats, ids: list[str]) -> Floats:
    """Give each spelling the mean over the close ones of its kept record, as a batch does for a cluster.

    With the best one alone, a single wrong match would draw others after it. A copy stays 1.
    """
    kept = np.unique(ids, return_inverse=True)[1]
    means = np.bincount(kept, scores) / np.maximum(np.bincount(kept, scores > 0), 1)
    return np.where(scores == 1, scores, means[kept])


def variants_id(kept: Entry) -> str:
    return _VARIANTS + kept.id.removeprefix(_KEPT)


def _unpack(packed: bytes, shape: tuple[int, ...]) -> Floats:
    return np.frombuffer(packed, "<f8").reshape(shape).copy() if packed else np.zeros(shape, "<f8")
