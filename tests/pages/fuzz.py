"""Compare a build of the C loops with their twin: `python -m tests.pages.fuzz EXTENSION ROUNDS`."""

import importlib.util
import random
import sys

import numpy as np

from urlseen.pages import twin
from urlseen.pages.characters import fold

ALPHABETS = [
    "ab",
    "ab 1",
    "a一 \n0189.,:/-−€",
    "abcdefgh  ,.0123",
    "a\u0301 1一二ก\u0e31한が★\ud83d\0ﬃ\u00ad\U0010ffff",
]


def cases(generator):
    """Yield a function's name and its arguments."""

    def numbers(below, count, dtype=np.uint32):
        return np.array([generator.randrange(below) for _ in range(count)], dtype)

    def size():
        return generator.choice([0, 1, 2, 7, 8, 9, 33, generator.randrange(300)])

    alphabet = generator.choice(ALPHABETS)
    text, source = (fold("".join(generator.choices(alphabet, k=size())))[0] for _ in range(2))
    k, window, rows = generator.randint(1, 6), generator.randint(1, 9), generator.randint(1, 128)
    for units in (text, numbers(2**32, size())):
        yield "shingle_hashes", (units, k, generator.random() < 0.5)
        yield "figure_hashes", (units,)
        yield "gram_hashes", (units, generator.choice([k, 64]))
    yield "band_keys", (numbers(2**32, size()).tobytes(), generator.randint(1, 128 // rows), rows)
    yield "overlap", tuple(np.unique(numbers(200, size())).tobytes() for _ in range(2))
    yield "winnow", (numbers(generator.choice([3, 2**64]), size(), np.uint64), window)
    yield "winnow", (np.full(size(), 2**64 - 1, np.uint64), window)
    occurrences, count = numbers(len(source) + 1, size()), size()
    places = [np.sort(numbers(len(text) + 1, count)), *(numbers(len(occurrences) + 1, count) for _ in "ab")]
    yield "shared_runs", (text, source, np.column_stack(places), occurrences, k, window)


def compare(extension, rounds):
    generator = random.Random(1)
    for _ in range(rounds):
        for name, arguments in cases(generator):
            assert getattr(extension, name)(*arguments) == getattr(twin, name)(*arguments), (name, arguments)


if __name__ == "__main__":
    module = importlib.util.module_from_spec(
        spec := importlib.util.spec_from_file_location("_kernel", sys.argv[1])
    )
    spec.loader.exec_module(module)
    compare(module, int(sys.argv[2]))
    print("The loops agree with their twin.")
