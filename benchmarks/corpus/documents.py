"""A seeded crawl with planted copies and chains, and the exact truth about a result."""

import gzip
import json
import re
import string
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from tests.support.prose import WORDS

SHARD_DOCUMENTS = 12_500
MEDIAN_WORDS, FOOTER_WORDS, FAMILIES_A_SITE = 250, 40, 1000
# Each kind of family: its size, and how many in 1,000 families are of it.
KINDS = {"alone": (1, 890), "exact": (2, 30), "edited": (3, 60), "chain": (6, 19), "crowd": (50, 1)}
# A copy has up to this share of its words replaced, for a Jaccard index from 1 down to about 0.6.
MOST_EDITED, CHAIN_STEP = 0.05, 0.012

# Zipf's law, with commas and sentences.
_counts = np.maximum(100_000 // np.arange(1, len(WORDS) + 1), 1)
_SPELLINGS = np.array([*WORDS, *(f"{word}," for word in WORDS), *(f"{word}." for word in WORDS)], object)
_marks = np.random.default_rng(0).choice(3, _counts.sum(), p=[0.88, 0.06, 0.06])
_DRAWS = _SPELLINGS[np.repeat(np.arange(len(WORDS)), _counts) + _marks * len(WORDS)]
_KIND_OF = [kind for kind, (_, count) in KINDS.items() for _ in range(count)]


def text(family: int, member: int) -> str:
    generator, kind = np.random.default_rng(family), _KIND_OF[family % len(_KIND_OF)]
    words = generator.integers(len(_DRAWS), size=30 + int(generator.lognormal(np.log(MEDIAN_WORDS), 0.6)))
    if member and kind != "exact":
        if kind == "chain":
            shares = [CHAIN_STEP] * member
        else:
            generator = np.random.default_rng([family, member])
            shares = [generator.uniform(0, MOST_EDITED)]
        for changes in (round(share * len(words)) for share in shares):
            words[generator.integers(len(words), size=changes)] = generator.integers(
                len(_DRAWS), size=changes
            )
    return " ".join(_DRAWS[words].tolist()).capitalize() + _footer(family // FAMILIES_A_SITE)


@cache
def _footer(site: int) -> str:
    """Every second site ends all its pages alike, which makes candidates of pages that are no copies."""
    words = np.random.default_rng([site, 0, 1]).choice(_DRAWS, FOOTER_WORDS)
    return "\n" + " ".join(words) if site % 2 else ""


@cache
def layout(documents: int) -> np.ndarray:
    """Return the family and member of each document, shuffled over the whole crawl."""
    sizes = np.resize([KINDS[kind][0] for kind in _KIND_OF], documents)
    families = np.repeat(np.arange(documents), sizes)[:documents]
    members = np.arange(documents) - families.searchsorted(families)
    return np.random.default_rng(0).permutation(np.column_stack([families, members]))


def write_shard(folder: Path, documents: int, shard: int) -> int:
    """Return how many bytes of text it has."""
    first = shard * SHARD_DOCUMENTS
    texts = [text(*place) for place in layout(documents)[first : first + SHARD_DOCUMENTS].tolist()]
    rows = ({"id": str(n), "url": f"https://example.org/{n}", "text": x} for n, x in enumerate(texts, first))
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    (folder / f"{shard:05}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 1))
    return sum(map(len, texts))


def kept_in(folder: Path) -> set[int]:
    shards = (gzip.decompress(path.read_bytes()) for path in folder.glob("*.jsonl.gz"))
    return {int(id) for lines in shards for id in re.findall(rb'"id": ?"(\d+)"', lines)}


def judge(documents: int, kept: set[int], threshold: float, lenient: float) -> Counter[str]:
    """Count a result's drops by the Jaccard index of sets of strings. Only one family's texts are alike."""
    families, counts = defaultdict(list), Counter[str]()
    for number, (family, member) in enumerate(layout(documents).tolist()):
        families[family].append((number, member))
    counts["dropped"] = documents - len(kept)
    for family, members in families.items():
        shingles = {n: _shingles(text(family, member)) for n, member in members} if len(members) > 1 else {}
        for number, own in shingles.items():
            others = (x for n, x in shingles.items() if n in kept and (n < number or number not in kept))
            best = max((len(own & other) / len(own | other) for other in others), default=0)
            if number in kept:
                counts["missed"] += best >= threshold
            else:
                counts["right"] += best >= threshold
                counts["nearly right"] += best >= lenient
    return counts


def _shingles(text: str) -> set[tuple[str, ...]]:
    words = [word.strip(string.punctuation) for word in text.lower().split()]
    return set(zip(*(words[start:] for start in range(5)), strict=False))
