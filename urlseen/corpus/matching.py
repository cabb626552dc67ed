"""The stage that brings equal keys together, one range of keys to a task."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from urlseen.corpus.places import Place
from urlseen.corpus.reading import KEY, Corpus
from urlseen.corpus.runs import Keys, read_rows, write_rows
from urlseen.corpus.work import TaskFolder

_KEYS_PER_TASK = 2_000_000


class Buckets(NamedTuple):
    """The keys that several pages have, in order, each with the numbers of those pages in order."""

    keys: NDArray[np.uint64]
    numbers: NDArray[np.uint64]
    starts: NDArray[np.intp]
    sizes: NDArray[np.intp]


def match(corpus: Corpus, relate: Callable[[Buckets], NDArray[Any]]) -> list[Place]:
    """Return runs of the rows that `relate` makes of the buckets."""
    work = corpus.work
    runs = corpus.runs(lambda part: part.keys)
    rounds = -(-sum(part.key_count for part in corpus.parts) // (_KEYS_PER_TASK * work.width))
    count = rounds * work.width
    ranges = [(2**64 * n // count, 2**64 * (n + 1) // count - 1) for n in range(count)]
    names = work.stage("matching", [partial(_match, runs, keys, relate) for keys in ranges], str)
    work.discard("keys")
    return work.places(names)


def _match(
    runs: list[tuple[Place, int]],
    wanted: Keys,
    relate: Callable[[Buckets], NDArray[Any]],
    task_folder: TaskFolder,
) -> str:
    arrays = list(read_rows([place for place, _ in runs], KEY, wanted))
    keys = np.concatenate([rows["key"] for rows in arrays])
    numbers = np.concatenate(
        [rows["index"] + np.uint64(base) for rows, (_, base) in zip(arrays, runs, strict=True)]
    )
    del arrays
    order = np.argsort(keys)
    is_repeat = np.diff(keys.take(order)) == 0
    is_shared = np.zeros(len(keys), np.bool_)
    is_shared[1:] = is_repeat
    is_shared[:-1] |= is_repeat
    shared = order[is_shared]
    shared = shared[np.lexsort((numbers[shared], keys[shared]))]
    _, starts, sizes = np.unique(keys[shared], return_index=True, return_counts=True)
    pieces = task_folder.pieces("matches")
    write_rows(pieces.next(), relate(Buckets(keys[shared], numbers[shared], starts, sizes)))
    return pieces.finish()[0]


def distinct_pairs(
    first: NDArray[np.uint64], second: NDArray[np.uint64]
) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Return each pair once, in order. Far quicker than np.unique on rows."""
    order = np.lexsort((second, first))
    first, second = first[order], second[order]
    is_new = np.ones(len(order), np.bool_)
    is_new[1:] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    return first[is_new], second[is_new]
