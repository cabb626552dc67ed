"""Reports: one HTML page, and beside it a folder with the side-by-side view of each pair that it lists."""

import heapq
import itertools
import os
import re
from array import array
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

import msgspec
import numpy as np

from urlseen.api.matches import Page
from urlseen.corpus import outputs
from urlseen.corpus.deciding import Outcome, read_outcomes
from urlseen.corpus.inputs import Input
from urlseen.corpus.places import Place
from urlseen.corpus.reading import Corpus, Span, reread
from urlseen.corpus.work import Desk
from urlseen.pages import report
from urlseen.pages.comparison import compare
from urlseen.pages.content import read_content
from urlseen.pages.documents import Fields
from urlseen.pages.settings import PageSettings
from urlseen.reports import render
from urlseen_bloom.errors import InvalidInput

_CLUSTERS = 20
_COPIES_SHOWN = 5
_PAIRS_OF_A_KIND = 10
_EXCERPT_CHARACTERS = 200
_DROPPED, _BELOW, _SPARED = _KINDS = (
    "Dropped, and nearest to the threshold",
    "Kept, just below the threshold",
    "Kept above the threshold, as look-alikes",
)

Compared = tuple[int, Outcome]
# A page's id, its content in UTF-8, and whether that is HTML.
_Packed = tuple[str, bytes, bool]


class Views:
    def __init__(self, page: Place) -> None:
        self.folder = page.parent / f"{os.path.splitext(page.name)[0]}-pairs"
        self._count = 0

    def clear(self) -> None:
        for name in self.folder.names():
            if re.fullmatch(r"pair-\d+\.html", name):
                (self.folder / name).remove()

    def add(self, view: bytes) -> str:
        """Write a view, and return its address as seen from the report."""
        self._count += 1
        name = f"pair-{self._count}.html"
        with (self.folder / name).create(sync=False) as file:
            file.write(view)
        return quote(os.fsencode(f"{self.folder.name}/{name}"))


class _Quoted(NamedTuple):
    id: str
    file: str
    excerpt: str = ""


def check(page: Place, inputs: Sequence[Input]) -> None:
    outputs.check_html(page)
    if page.is_stream():
        raise InvalidInput("A report has a folder beside it: name a file.")
    folder = Views(page).folder
    if any(given.place.holds(folder) or folder.holds(given.place) for given in inputs):
        raise InvalidInput(f"The report's folder {folder} would be part of the input: choose another name.")


def write(page: Place, template: str, **values: object) -> None:
    with page.create_named() as file:
        file.writelines(render(template, **values))


def write_for_dedupe(
    corpus: Corpus, outcomes: list[Place], settings: PageSettings, summary: Sequence[str], place: Place
) -> None:
    clusters, examples = _largest_clusters(outcomes), _near_threshold(outcomes, settings.threshold)
    shown = itertools.chain(*(copies for _, copies in clusters), *examples.values())
    pages = _fetch(corpus, {n for number, o in shown for n in (number, o.kept_number) if n is not None})
    views = Views(place)
    views.clear()

    def quoted(number: int | None, id: str = "") -> _Quoted:
        if number is None:
            return _Quoted(id, "in the store")
        text = read_content(pages[number].text, pages[number].html).text
        return _Quoted(pages[number].id, corpus.label(number), report.excerpt(text, _EXCERPT_CHARACTERS))

    def pair(number: int, outcome: Outcome) -> dict[str, object]:
        link = ""
        if outcome.kept_number is not None:
            page, kept = pages[number], pages[outcome.kept_number]
            comparison = compare(page, kept, **msgspec.to_builtins(settings))
            link = views.add(report.of_comparison(comparison, (page.id, kept.id), settings))
        earlier = quoted(outcome.kept_number, outcome.kept_id)
        return {"page": quoted(number), "kept": earlier, "similarity": outcome.similarity, "link": link}

    def cluster(size: int, copies: list[Compared]) -> dict[str, object]:
        kept = quoted(copies[0][1].kept_number, copies[0][1].kept_id)
        return {"copies": size, "kept": kept, "examples": [pages[number] for number, _ in copies]}

    write(
        place,
        "dedupe.html",
        summary=summary,
        threshold=settings.threshold,
        clusters=list(itertools.starmap(cluster, clusters)),
        examples={kind: list(itertools.starmap(pair, some)) for kind, some in examples.items()},
    )


def _largest_clusters(outcomes: list[Place]) -> list[tuple[int, list[Compared]]]:
    """Return how many copies each has, and the first of them."""

    def cluster_of(outcome: Outcome) -> int:
        return -abs(hash(outcome.kept_id)) - 1 if outcome.kept_number is None else outcome.kept_number

    of_copies = array("q", (cluster_of(o) for _, o in read_outcomes(outcomes) if o.is_repeated))
    clusters, sizes = np.unique(of_copies, return_counts=True)
    largest = np.argsort(-sizes, kind="stable")[:_CLUSTERS]
    first: dict[int, list[Compared]] = {cluster: [] for cluster in clusters[largest].tolist()}
    for number, outcome in read_outcomes(outcomes):
        if outcome.is_repeated and (copies := first.get(cluster_of(outcome))) is not None:
            copies[:] = sorted([*copies, (number, outcome)])[:_COPIES_SHOWN]
    return list(zip(sizes[largest].tolist(), first.values(), strict=True))


def _near_threshold(outcomes: list[Place], threshold: float) -> dict[str, list[Compared]]:
    nearest: dict[str, list[tuple[float, int, Outcome]]] = {kind: [] for kind in _KINDS}
    for number, outcome in read_outcomes(outcomes):
        kind = _DROPPED if outcome.is_repeated else _BELOW if outcome.similarity < threshold else _SPARED
        push = heapq.heappush if len(nearest[kind]) < _PAIRS_OF_A_KIND else heapq.heappushpop
        push(nearest[kind], (-abs(outcome.similarity - threshold), -number, outcome))
    return {kind: [(-n, o) for _, n, o in sorted(heap, reverse=True)] for kind, heap in nearest.items()}


def _fetch(corpus: Corpus, numbers: set[int]) -> dict[int, Page]:
    wanted = sorted(numbers)
    tasks = [
        partial(_quote, span, corpus.fields, some)
        for span in corpus.spans()
        if (some := [number for number in wanted if span.numbers[0] <= number <= span.numbers[1]])
    ]
    pages = {}
    for found in corpus.work.stage("quoting", tasks, dict[int, _Packed], depends_on=wanted):
        for number, (id, content, is_html) in found.items():
            text = content.decode(errors="surrogatepass")
            pages[number] = Page(id, html=text) if is_html else Page(id, text)
    return pages


def _quote(span: Span, fields: Fields, numbers: list[int], desk: Desk) -> dict[int, _Packed]:
    return {
        number: (page.id, (page.html or page.text or "").encode(errors="surrogatepass"), bool(page.html))
        for number, page in reread(span, fields, numbers)
    }
