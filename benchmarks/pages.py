"""Near-duplicate pages beside datasketch and rensa: accuracy, speed, and real sites."""

import re
import statistics
import time
import unicodedata
from collections import Counter, defaultdict
from functools import partial

import datasketch
import rensa

from benchmarks.harness import publish, spread, take_turns
from benchmarks.page_sets import rows, texts
from urlseen import Page
from urlseen.pages import PageIndex
from urlseen.stores.sqlite.index import SqliteIndex

THRESHOLD, HASHES, SIZE = 0.8, 128, 5
# Of the ways to cut 128 hashes evenly, the one whose curve is steepest nearest the threshold.
RENSA_BANDS = 16
CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
TOKEN = re.compile(f"[{CJK}]|[^\\W_{CJK}]+")


def shingles(text: str) -> set[str]:
    """Shingle in plain Python: for the peers, and for a reference that shares no code with urlseen."""
    words = TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    return set(map(" ".join, zip(*(words[start:] for start in range(SIZE)), strict=False)))


def with_urlseen(corpus: list[str], passages: bool = False, batch: bool = True) -> list[int | None]:
    """Return for each text the number of the kept text that it repeats. So do the peers below."""
    index = PageIndex(SqliteIndex(None))
    index.configure(passages=passages)
    if batch:
        verdicts = index.seen_many(Page(str(number), text) for number, text in enumerate(corpus))
    else:
        verdicts = [index.seen(str(number), text) for number, text in enumerate(corpus)]
    return [int(verdict.match.id) if verdict else None for verdict in verdicts]


def with_peer(corpus: list[str], index, sign) -> list[int | None]:
    kept, matches = {}, []
    for number, text in enumerate(corpus):
        signature = sign(shingles(text))
        similarity, match = max(
            ((signature.jaccard(kept[n]), n) for n in index.query(signature)), default=(0, 0)
        )
        matches.append(match if similarity >= THRESHOLD else None)
        if similarity < THRESHOLD:
            kept[number] = signature
            index.insert(number, signature)
    return matches


def with_datasketch(corpus: list[str]) -> list[int | None]:
    empty = datasketch.MinHash(HASHES)

    def sign(pieces: set[str]) -> datasketch.MinHash:
        signature = empty.copy()
        signature.update_batch([piece.encode() for piece in pieces])
        return signature

    return with_peer(corpus, datasketch.MinHashLSH(THRESHOLD, HASHES), sign)


def with_rensa(corpus: list[str]) -> list[int | None]:
    def sign(pieces: set[str]) -> rensa.RMinHash:
        signature = rensa.RMinHash(HASHES, 1)
        signature.update(list(pieces))
        return signature

    return with_peer(corpus, rensa.RMinHashLSH(THRESHOLD, HASHES, RENSA_BANDS), sign)


def similar_earlier(corpus: list[str]) -> list[set[int]]:
    """Return for each text all earlier ones at or over the threshold, by exact Jaccard."""
    holders, sizes, similar = defaultdict(list), [], []
    for number, text in enumerate(corpus):
        pieces = shingles(text)
        shared = Counter(other for piece in pieces for other in holders[piece])
        similar.append(
            {n for n, both in shared.items() if both / (len(pieces) + sizes[n] - both) >= THRESHOLD}
        )
        sizes.append(len(pieces))
        for piece in pieces:
            holders[piece].append(number)
    return similar


def accuracy(corpora: dict[str, list[str]]) -> None:
    table = []
    for name, corpus in corpora.items():
        similar = similar_earlier(corpus)
        for contender, run in {
            "urlseen": with_urlseen,
            "datasketch": with_datasketch,
            "rensa": with_rensa,
        }.items():
            matches = run(corpus)
            right = [match in similar[n] for n, match in enumerate(matches) if match is not None]
            due = [n for n in range(len(corpus)) if any(matches[other] is None for other in similar[n])]
            recall = statistics.mean(matches[n] is not None for n in due)
            table.append(
                [f"`{name}`", contender, len(right), f"{statistics.mean(right):.3f}", f"{recall:.3f}"]
            )
    publish("pages-accuracy", ["set", "", "called seen", "precision", "recall"], table)


def sites() -> None:
    pages = rows("site_pages")
    verdicts = PageIndex(SqliteIndex(None)).seen_many(
        Page(p["id"], p.get("text"), p.get("html")) for p in pages
    )
    cluster = {page["id"]: page["cluster"] for page in pages}
    met, merged, found = set(), [], []
    for page, verdict in zip(pages, verdicts, strict=True):
        if page["cluster"] in met:
            found.append(bool(verdict) and cluster[verdict.match.id] == page["cluster"])
        else:
            merged.append(bool(verdict))
        met.add(page["cluster"])
    outcomes = {"distinct pages merged": merged, "the same page in another version found": found}
    table = [[name, f"{sum(v):,} of {len(v):,}", f"{statistics.mean(v):.1%}"] for name, v in outcomes.items()]
    publish("pages-sites", ["", "pages", "share"], table)


def speed(corpus: list[str]) -> None:
    megabytes = sum(len(text.encode()) for text in corpus) / 1e6

    def rate(run) -> float:
        start = time.process_time()
        run(corpus)
        return megabytes / (time.process_time() - start)

    contenders = {
        "urlseen, `passages=False`": with_urlseen,
        "urlseen, `passages=False`, one page a call": partial(with_urlseen, batch=False),
        "urlseen, also indexing passages": partial(with_urlseen, passages=True),
        "urlseen, also indexing passages, one page a call": partial(with_urlseen, passages=True, batch=False),
        "datasketch": with_datasketch,
        "rensa": with_rensa,
    }
    figures = take_turns({name: partial(rate, run) for name, run in contenders.items()}, rounds=3)
    peers = [statistics.median(figures[peer]) for peer in ("datasketch", "rensa")]
    table = [
        [name, spread(rates, ".1f"), *(f"{statistics.median(rates) / peer:.1f}×" for peer in peers)]
        for name, rates in figures.items()
    ]
    publish("pages-speed", ["", "MB/s", "against datasketch", "against rensa"], table)


def main() -> None:
    corpora = {name: texts(name) for name in ("site_pages", "book_revisions")}
    accuracy(corpora)
    sites()
    speed([text for corpus in corpora.values() for text in corpus])
