"""Judges one arriving record with the default method's score, and learns by degrees what a batch does."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.sparse import csr_array

from urlseen.index.base import Entry, Transaction, bucket_key, check_id
from urlseen.matches import Match, Record
from urlseen.records.columns import FEW_VALUES, Model, Profile
from urlseen.records.numbers import is_numeric
from urlseen.records.scoring import WITNESS_LIKENESS, Scorer
from urlseen.records.selection import is_row_id_name
from urlseen.records.settings import MAX_FIELDS, MAX_RECORD_CHARACTERS, RecordSettings
from urlseen.records.sheet import name_key
from urlseen.records.table import Table
from urlseen.records.text import as_string, normalise
from urlseen.records.threshold import BINS, LOWEST_READ, Constants, find_threshold, histogram
from urlseen.records.trigrams import Cosine, hash_trigrams
from urlseen_bloom.errors import InvalidInput, TooLarge

# These bound the work for one record, whatever the index holds.
_CANDIDATES = 10
_KEYS_SEARCHED = 40
# An answer is never revised, so a hill of look-alikes is heeded before it is certain.
_WARY = Constants(rise=0.4)

# The first letter of an entry's id tells its kind.
_KEPT, _COUNTED, _STATISTICS = "r", "c", "s"

_decode_fields = msgspec.msgpack.Decoder(dict[str, str]).decode


class Arrival(NamedTuple):
    fields: dict[str, str]  # normalised, without the missing ones
    entry: Entry
    receipt: str  # the id of the empty entry which says that this content has been learnt from


class Statistics(msgspec.Struct):
    arrivals: int = 0
    profiles: dict[str, Profile] = {}
    histogram: list[int] = msgspec.field(default_factory=lambda: [0] * BINS)  # of each arrival's best score


def stored_id(id: str) -> str:
    return _KEPT + id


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
        *hash_trigrams([list(fields.values())]).indices.tolist(),
        *(bucket_key(word) for text in fields.values() for word in text.split()),
        *map(_value_key, fields.items()),
    }
    return Arrival(fields, Entry(stored_id(record.id), blob, sorted(keys)), f"{_COUNTED}{bucket_key(blob):x}")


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
        candidates = self._candidates(arrival.entry)
        profiles = self._profiles_with(arrival)
        is_copy = any(other.blob == arrival.entry.blob for other in candidates)
        best, score = None, 0.0
        if candidates:
            best, score = self._best(arrival, candidates, profiles)
        threshold = self._settings.threshold or find_threshold(
            np.array(statistics.histogram), statistics.arrivals, _WARY
        )
        if learn and not is_copy:
            statistics.arrivals += 1
            statistics.profiles = dict(list(profiles.items())[:MAX_FIELDS])
            statistics.histogram[int(histogram(np.array([score])).argmax())] += 1
        return Match(best.id.removeprefix(_KEPT), round(score, 4)) if best and score >= threshold else None

    def _candidates(self, entry: Entry) -> list[Entry]:
        sizes = zip(self._transaction.sizes(entry.keys), entry.keys, strict=True)
        rarest = [key for size, key in sorted(sizes) if size][:_KEYS_SEARCHED]
        return [other for other in self._transaction.candidates(rarest, _CANDIDATES) if other.id != entry.id]

    def _profiles_with(self, arrival: Arrival) -> dict[str, Profile]:
        """Return a copy of the profiles in which the arrival is counted."""
        profiles = {name: copy.copy(profile) for name, profile in self._statistics.profiles.items()}
        holders = self._transaction.sizes([_value_key(field) for field in arrival.fields.items()])
        for (name, text), held in zip(arrival.fields.items(), holders, strict=True):
            profile = profiles.setdefault(name, Profile(name))
            profile.filled += 1
            profile.distinct += not held
            profile.numeric += is_numeric(text)
        return profiles

    def _best(
        self, arrival: Arrival, candidates: list[Entry], profiles: dict[str, Profile]
    ) -> tuple[Entry | None, float]:
        several_things = any(profile.distinct > FEW_VALUES for profile in profiles.values())
        compared = [profile for profile in profiles.values() if profile.distinct > 1 or not several_things]
        names = [profile.name for profile in compared]
        ranks = [[key for key in map(name_key, ranked) if key in names] for ranked in self._settings.rank]
        records = [arrival.fields, *(_decode_fields(other.blob) for other in candidates)]
        rows = [[fields.get(name, "") for name in names] for fields in records]
        scorer = Scorer(Table.from_texts(rows), self._cosine(rows), Model(compared, ranks))

        sparse = scorer.is_sparse()
        others = np.flatnonzero(~sparse)[1:]
        if sparse[0] or not len(others):
            return None, 0.0
        own = np.zeros_like(others)
        scores = scorer.likeness(own, others)
        if scores.max() >= WITNESS_LIKENESS:
            scorer.witness(own[:1], others[[scores.argmax()]], compared)
        close = scores >= min(LOWEST_READ, self._settings.threshold or 1)
        if close.any():
            scores[close] = scorer.scores(own[close], others[close], scores[close])
        return candidates[others[scores.argmax()] - 1], float(scores.max())

    def _cosine(self, rows: list[list[str]]) -> Cosine:
        hashed = hash_trigrams(rows)
        keys, columns = np.unique(hashed.indices, return_inverse=True)
        trigrams = csr_array((hashed.data, columns, hashed.indptr), (len(rows), len(keys)))
        # The arrival is not in the index yet, and counts as a batch would count it.
        frequency = np.array(self._transaction.sizes(keys.tolist()))
        frequency[columns[: hashed.indptr[1]]] += 1
        return Cosine(trigrams, frequency, max(self._statistics.arrivals + 1, frequency.max(initial=0)))
