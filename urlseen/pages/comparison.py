"""Two pages compared with each other, without an index."""

import functools
from collections.abc import Callable, Iterable
from typing import TypeVar, Unpack

import msgspec

from urlseen.api.matches import Page, Passage
from urlseen.pages.characters import fold
from urlseen.pages.content import read_content
from urlseen.pages.search import Search, Text, make_search
from urlseen.pages.settings import Changes, PageSettings
from urlseen.pages.sketch import Likeness, is_too_short, likeness, make_sketch
from urlseen.pages.winnowing import Shared, Winnowed
from urlseen_bloom.errors import InvalidInput

_Read = TypeVar("_Read")


class Comparison(msgspec.Struct, frozen=True):
    similarity: float
    # Whether an index would call one a repeat of the other, and if not, why.
    duplicate: bool
    reason: str
    passages: list[Passage]
    # What the passages' offsets refer to.
    text: str
    source_text: str


class Pair:
    """A text and its source, with what they share."""

    def __init__(self, page: Text, source: Text, search: Search) -> None:
        self.texts, self.search = (page, source), search

    @functools.cached_property
    def winnowed(self) -> tuple[Winnowed, Winnowed]:
        return self.search.winnowed(self.texts[0]), self.search.winnowed(self.texts[1])

    @functools.cached_property
    def shared(self) -> Shared:
        return self.search.shared(*self.winnowed)


def compare(
    page: Page,
    source: Page,
    *,
    gap: int = 0,
    min_length: int = 0,
    code: bool = False,
    language: str | None = None,
    starter: Iterable[Page] = (),
    **settings: Unpack[Changes],
) -> Comparison:
    """Return how similar two pages are, and the passages of `page` that are also in `source`.

    With `code`, they are source files, in the `language` that is named or that their ids' endings say. Names,
    comments and layout then make no difference, and the similarity is the share of both files' tokens that
    lies in shared passages. What the `starter` pages have is in no passage.
    """
    search = make_search(settings, gap, min_length, code, language).ignoring(starter)
    return examine(page, source, search)[0]


def examine(page: Page, source: Page, search: Search) -> tuple[Comparison, Pair]:
    """Return the comparison, and the pair that can show the evidence for it."""
    pair, found = (_as_code if search.is_code else _as_prose)(page, source, search)
    passages = []
    if search.settings.passages:
        passages = pair.winnowed[0].passages(source.id, pair.winnowed[1], search.gap, search.min_length)
    reason = objection(found, search.settings)
    texts = pair.texts[0].decoded(), pair.texts[1].decoded()
    return Comparison(found.similarity, not reason, reason, passages, *texts), pair


def objection(found: Likeness, settings: PageSettings) -> str:
    """Return why two pages are not near-duplicates, or "" if they are."""
    is_below = found.similarity < settings.threshold
    return found.objection or (f"below the threshold of {settings.threshold}" if is_below else "")


def _as_prose(page: Page, source: Page, search: Search) -> tuple[Pair, Likeness]:
    contents = _each(lambda one: read_content(one.text, one.html), page, source)
    folded = [(content, fold(content.text)[0]) for content in contents]
    first, second = (make_sketch(content, units, search.settings) for content, units in folded)
    found = likeness(first, second, search.settings)
    if any(is_too_short(content, units) for content, units in folded):
        found = Likeness(found.similarity, "there is too little text to compare")
    texts = Text.of_prose(page.id, contents[0].text), Text.of_prose(source.id, contents[1].text)
    return Pair(*texts, search), found


def _as_code(page: Page, source: Page, search: Search) -> tuple[Pair, Likeness]:
    first, second = _each(search.read, page, source)
    pair = Pair(first, second, search)
    similarity = sum(pair.shared.letters) / max(sum(side.counted for side in pair.winnowed), 1)
    is_short = any(side.counted < side.shortest for side in pair.winnowed)
    return pair, Likeness(similarity, "there is too little code to compare" if is_short else "")


def _each(read: Callable[[Page], _Read], *pages: Page) -> list[_Read]:
    found = []
    for page in pages:
        try:
            found.append(read(page))
        except InvalidInput as error:
            raise type(error)(f"{page.id}: {error}") from None
    return found
