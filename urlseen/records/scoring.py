"""The default method's score for pairs of rows, for a whole table and online alike."""

from collections.abc import Callable, Sequence

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from urlseen.records.columns import Model, Profile
from urlseen.records.numbers import is_letter_size, numbers_differ
from urlseen.records.table import Flags, Floats, Ints, Table, Texts
from urlseen.records.trigrams import Cosine

# The score of rows that a number tells apart. No cluster holds both.
APART = -1.0
# Rows this alike, with nothing closer, show how duplicates differ in this table.
WITNESS_LIKENESS = 0.7
_SLIP_PENALTY = 0.8
# Edit distance takes quadratic time. The cosine still sees the whole of a longer cell.
_LONGEST_EDIT = 1000
_CELLS_AT_ONCE = 1 << 18


class Scorer:
    def __init__(self, table: Table, cosine: Cosine, model: Model) -> None:
        self.table = table
        self.model = model
        self._cosine = cosine
        self._plain = _clipped(table.values)
        self._sorted = _clipped(table.sorted_words)
        self._reordered = self._plain != self._sorted

    def is_sparse(self) -> Flags:
        """Tell for each row whether it holds too little to be known by, even from an exact copy."""
        return (self.table.codes > 0) @ self.model.weights < self.model.enough

    def likeness(self, first: Ints, second: Ints) -> Floats:
        """Return how alike rows are written, from 0 to 1, whatever their numbers say."""
        return self._in_parts(self._likeness, first, second)

    def scores(self, first: Ints, second: Ints, likeness: Floats) -> Floats:
        """Return `likeness`, lowered or APART where the rows dispute a number."""
        return self._in_parts(self._scores, first, second, likeness)

    def witness(self, first: Ints, second: Ints, profiles: Sequence[Profile]) -> None:
        """Count in `profiles` how these likely duplicates agree in their numbers."""
        disputed = self._disputed(first, second)
        # Rows that are the same but for a number are as likely to be two sizes of one product.
        credible = self._respelt(first, second, disputed) | ~disputed.any(axis=1)
        both = (self.table.codes[first] > 0) & (self.table.codes[second] > 0)
        counts = zip(profiles, both[credible].sum(axis=0), disputed[credible].sum(axis=0), strict=True)
        for profile, witnesses, disputes in counts:
            profile.witnesses += int(witnesses)
            profile.disputes += int(disputes)

    def _in_parts(self, work: Callable[..., Floats], *arrays: Ints | Floats) -> Floats:
        step = _CELLS_AT_ONCE // max(self.table.codes.shape[1], 8) + 1
        result = np.empty(len(arrays[0]), np.float32)
        for start in range(0, len(result), step):
            result[start : start + step] = work(*(array[start : start + step] for array in arrays))
        return result

    def _likeness(self, first: Ints, second: Ints) -> Floats:
        a, b = self.table.codes[first], self.table.codes[second]
        both = (a > 0) & (b > 0)
        similarity = both.astype(np.float32)
        differ = both & (a != b)
        similarity[differ] = self._edit_similarity(a[differ], b[differ])
        # Not `@`: BLAS rounds by how it shares the work among cores.
        shared_weight = np.einsum("pc,c->p", both.astype(np.float32), self.model.weights)
        by_field = np.einsum("pc,c->p", similarity, self.model.weights) / np.maximum(shared_weight, 1e-9)
        evidence = np.minimum(shared_weight / self.model.enough, 1) ** 2
        # Rounded, so that equal rows reach a threshold of 1.
        likeness: Floats = np.round((by_field + self._cosine(first, second)) / 2 * evidence, 5)
        return likeness

    def _edit_similarity(self, a: Ints, b: Ints) -> Floats:
        """Return the better of the similarities as written and with the words sorted."""
        similarity = cpdist(
            self._plain[a].tolist(), self._plain[b].tolist(), scorer=OSA.normalized_similarity
        )
        again = self._reordered[a] | self._reordered[b]
        in_order = cpdist(
            self._sorted[a[again]].tolist(), self._sorted[b[again]].tolist(), scorer=OSA.normalized_similarity
        )
        similarity[again] = np.maximum(similarity[again], in_order)
        return similarity

    def _scores(self, first: Ints, second: Ints, likeness: Floats) -> Floats:
        model = self.model
        disputed = self._disputed(first, second)
        firm = disputed[:, ~model.slips & ~model.loose].any(axis=1)
        doubted = np.asarray(disputed.any(axis=1) & ~firm)
        doubted[doubted] = ~self._share_identifier(first[doubted], second[doubted])
        slipped = doubted & disputed[:, model.slips].any(axis=1)
        scores = np.where(slipped, likeness * _SLIP_PENALTY, likeness)
        scores[firm | (doubted & ~self._respelt(first, second, disputed))] = APART
        return scores

    def _disputed(self, first: Ints, second: Ints) -> Flags:
        a, b = self.table.codes[first], self.table.codes[second]
        has_number = self.table.has_number
        disputed: Flags = (a != b) & (a > 0) & (b > 0) & (has_number[a] | has_number[b]) & ~self.model.reading
        pairs, columns = np.nonzero(disputed)
        rows_a, rows_b = self.table.texts(first), self.table.texts(second)
        cells = zip(pairs.tolist(), columns.tolist(), strict=True)
        disputed[pairs, columns] = [numbers_differ(rows_a[pair], rows_b[pair], at) for pair, at in cells]
        # Anywhere but in a column of labels, a lone S or M is more often an initial.
        for pair, at in np.argwhere((a != b) & self.model.label).tolist():
            disputed[pair, at] |= is_letter_size(rows_a[pair][at]) and is_letter_size(rows_b[pair][at])
        return disputed

    def _respelt(self, first: Ints, second: Ints, disputed: Flags) -> Flags:
        """Tell whether rows differ in their words too, as copies from two sources do."""
        differ = (self.table.codes[first] != self.table.codes[second]) & ~disputed
        respelt: Flags = differ[:, ~self.model.numeric & ~self.model.reading].any(axis=1)
        return respelt

    def _share_identifier(self, first: Ints, second: Ints) -> Flags:
        a = self.table.codes[first]
        shared: Flags = (a == self.table.codes[second]) & self.model.heavy & ~self.model.reading
        shared[shared] = self.table.are_identifiers(a[shared])
        return np.asarray(shared.any(axis=1))


def _clipped(texts: Texts) -> Texts:
    return np.array([text[:_LONGEST_EDIT] for text in texts], dtype=object)
