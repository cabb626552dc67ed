"""Seeded text in several scripts, for tests and benchmarks of pages."""

import random
import string

_letters = random.Random(0)
WORDS = ["".join(_letters.choices(string.ascii_lowercase, k=_letters.randint(3, 8))) for _ in range(20_000)]


def prose(seed, words=300):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def edited(text, changes, seed=0):
    """Return `text` with that many words replaced."""
    generator, words = random.Random(seed), text.split()
    for place in generator.sample(range(len(words)), changes):
        words[place] = generator.choice(WORDS)
    return " ".join(words)


def jaccard(first, second, size=5):
    """Return the Jaccard index of two plain texts' word shingles, computed the slow and obvious way."""
    a, b = (
        {tuple(words[start : start + size]) for start in range(len(words) - size + 1)}
        for words in (first.split(), second.split())
    )
    return len(a & b) / len(a | b)
