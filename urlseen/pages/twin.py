"""The inner loops in Python: the definition that _kernel.c must match, and the stand-in without a compiler.

Arrays go out as bytes: positions and shingles of 32 bits, keys and k-gram hashes of 64.
"""

import re
from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from urlseen.pages.characters import DIGIT, FIGURE_SIGNS, KIND_SHIFT, LETTER, MARK, SEPARATOR, Units

MAX_HASHES = 128
# Only so many places of one fingerprint in a source are tried, so that repetitive text is not quadratic.
_MAX_OCCURRENCES = 256
_FIGURE = re.compile(r"(?<![a0])0(?:[.,:/-]?[a0])*")
# So many letters before a figure, within so many units, stand for its row in a table.
_FIGURE_CONTEXT, _FIGURE_REACH = 4, 32
_MASK = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15
# A large base and a prime modulus: modulo 2**64, Thue-Morse strings collide whatever the base.
_PRIME = 2**61 - 1
_BASE = 0x0B4F1C2D9E3779B1


def _mix(x: int) -> int:
    """Return SplitMix64's finaliser of `x`."""
    x &= _MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & _MASK
    return x ^ x >> 31


def _tokens(units: Units, by_character: bool) -> list[int]:
    tokens: list[int] = []
    in_token = in_word = numeric = False
    value = 0
    for unit in units.tolist():
        kind = unit >> KIND_SHIFT
        is_word = kind in (LETTER, DIGIT)
        continues = (kind == MARK and in_token) or (is_word and in_word)
        in_token = kind != SEPARATOR
        in_word = (is_word and not by_character) or (kind == MARK and in_word)
        if not in_token:
            continue
        if not continues:
            value, numeric = 0, kind == DIGIT
            tokens.append(0)
        value = (value + unit) * _GOLDEN & _MASK
        value ^= value >> 32
        tokens[-1] = (value << 1 | numeric) & _MASK
    return tokens


def shingle_hashes(units: Units, size: int, by_character: bool) -> bytes:
    """Hash each run of `size` tokens, in order. The lowest bit says whether one of them is a number."""
    tokens = _tokens(units, by_character)
    shingles = array("I")
    for start in range(len(tokens) - size + 1):
        value = numeric = 0
        for token in tokens[start : start + size]:
            value = ((value << 23 | value >> 41) * _GOLDEN + token) & _MASK
            numeric |= token & 1
        shingles.append(_mix(value) >> 33 << 1 | numeric)
    return shingles.tobytes()


def figure_hashes(units: Units) -> bytes:
    """Hash each figure, such as -1,200.50, with the letters before it. The lowest bit marks a price."""
    values = units.tolist()
    kinds = [unit >> KIND_SHIFT for unit in values]
    shape = "".join(
        chr(unit) if unit in FIGURE_SIGNS else {LETTER: "a", DIGIT: "0"}.get(unit >> KIND_SHIFT, " ")
        for unit in values
    )
    figures = array("I")
    for start, end in (figure.span() for figure in _FIGURE.finditer(shape)):
        value = int(shape[start - 1 : start] == "-")
        reach = reversed(range(max(start - _FIGURE_REACH, 0), start))
        for at in [at for at in reach if kinds[at] not in (SEPARATOR, DIGIT)][:_FIGURE_CONTEXT]:
            value = (value + values[at]) * _GOLDEN
        for unit in values[start:end]:
            value = _mix(value + unit)
        figures.append(value >> 33 << 1 | ("$" in shape[max(start - 2, 0) : end + 2]))
    return figures.tobytes()


def band_keys(shingles: bytes, bands: int, rows: int) -> bytes:
    """Return a key for each band of the MinHash signature, and one for the whole set."""
    values = np.frombuffer(shingles, np.uint32)
    keys = array("Q")
    for band in range(bands):
        key = (band + 1) * _GOLDEN
        for function in range(band * rows, (band + 1) * rows):
            addend, multiplier = divmod(_mix((function + 1) * _GOLDEN), 2**32)
            permuted = values * np.uint32(multiplier | 1) + np.uint32(addend)
            key = _mix(key + int(permuted.min(initial=2**32 - 1)))
        keys.append(key)
    keys.append(sum(map(_mix, values.tolist())) & _MASK)
    return keys.tobytes()


def overlap(first: bytes, second: bytes) -> tuple[int, int]:
    """Return how many shingles two sorted sets share, and how many of those hold a number."""
    shared = np.intersect1d(np.frombuffer(first, np.uint32), np.frombuffer(second, np.uint32), True)
    return len(shared), int(np.count_nonzero(shared & 1))


def gram_hashes(letters: Units, k: int) -> bytes:
    """Hash each run of `k` letters (Karp and Rabin, 1987)."""
    values = letters.tolist()
    hashes = array("Q")
    rolling, power = 0, pow(_BASE, k, _PRIME)
    for position, letter in enumerate(values):
        leaving = values[position - k] if position >= k else 0
        rolling = (rolling * _BASE + letter - leaving * power) % _PRIME
        if position >= k - 1:
            hashes.append(_mix(rolling))
    return hashes.tobytes()


def winnow(hashes: NDArray[np.uint64], window: int) -> bytes:
    """Return the position of the least hash of each window, the rightmost on a tie, once."""
    if not len(hashes):
        return b""
    window = min(window, len(hashes))
    values = hashes.tolist()
    positions = array("I")
    for start in range(len(values) - window + 1):
        last = start + window - 1
        if not positions or positions[-1] < start:
            positions.append(min(range(last, start - 1, -1), key=values.__getitem__))
        elif values[last] <= values[positions[-1]]:
            positions.append(last)
    return positions.tobytes()


class _Run(NamedTuple):
    start: int
    end: int
    source_start: int

    def covers(self, start: int, end: int) -> bool:
        return self.start <= start and end <= self.end


def _grow(text: list[int], source: list[int], at: int, source_at: int, left: int, right: int) -> _Run:
    left, right = min(left, at, source_at), min(right, len(text) - at, len(source) - source_at)
    back = on = 0
    while back < left and text[at - back - 1] == source[source_at - back - 1]:
        back += 1
    while on < right and text[at + on] == source[source_at + on]:
        on += 1
    return _Run(at - back, at + on, source_at - back)


def shared_runs(text: Units, source: Units, seeds: Units, occurrences: Units, k: int, window: int) -> bytes:
    """Check each seed against the letters and grow it into runs (start, end, source start).

    A seed is a fingerprint's position in `text`, and the range of `occurrences` that holds its positions
    in `source`. Of those, the two that match farthest left and right within the fingerprint's windows
    cover whatever the others would.
    """
    letters, source_letters = text.tolist(), source.tolist()
    runs, last = array("I"), _Run(0, 0, 0)
    for at, first, beyond in seeds.tolist():
        start, end = max(at - window + 1, 0), min(at + k + window - 1, len(letters))
        if last.covers(start, end):
            continue
        tried: list[_Run] = []
        for source_at in occurrences[first:beyond][:_MAX_OCCURRENCES].tolist():
            run = _grow(letters, source_letters, at, source_at, at - start, end - at)
            if run.end < at + k:
                continue
            if run.covers(start, end):
                tried = [run]
                break
            tried.append(run)
        if not tried:
            continue
        for run in (min(tried, key=lambda run: run.start), max(tried, key=lambda run: run.end)):
            if not last.covers(run.start, run.end):
                left = max(run.start - last.start, 0)
                last = _grow(letters, source_letters, run.start, run.source_start, left, len(letters))
                runs.extend(last)
    return runs.tobytes()
