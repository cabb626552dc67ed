"""Two pages compared with each other, without an index."""

from typing import Unpack

import msgspec

from urlseen.api.matches import Page, Passage
from urlseen.pages.characters import fold
from urlseen.pages.content import Content, read_content
from urlseen.pages.settings import Changes, resolve
from urlseen.pages.sketch import is_too_short, likeness, make_sketch
from urlseen.pages.winnowing import Winnowed, check_passage_options
from urlseen_bloom.errors import InvalidInput


class Comparison(msgspec.Struct, frozen=True):
    similarity: float
    # Whether an index would call one a repeat of the other, and if not, why.
    duplicate: bool
    reason: str
    passages: list[Passage]
    # What the passages' offsets refer to.
    text: str
    source_text: str


def compare(
    page: Page, source: Page, *, gap: int = 0, min_length: int = 0, **settings: Unpack[Changes]
) -> Comparison:
    """Return how similar two pages are, and the passages of `page` that are also in `source`."""
    check_passage_options(gap, min_length)
    resolved = resolve(None, settings)
    contents = [_content(page), _content(source)]
    folded = [(content, fold(content.text)[0]) for content in contents]
    first, second = (make_sketch(content, units, resolved) for content, units in folded)
    similarity, reason = likeness(first, second, resolved)
    if any(is_too_short(content, units) for content, units in folded):
        reason = "there is too little text to compare"
    elif similarity < resolved.threshold:
        reason = f"below the threshold of {resolved.threshold}"
    passages = []
    if resolved.passages:
        winnowed, winnowed_source = (Winnowed(c.text, resolved.k, resolved.window) for c in contents)
        passages = winnowed.passages(source.id, winnowed_source, gap, min_length)
    return Comparison(similarity, not reason, reason, passages, contents[0].text, contents[1].text)


def _content(page: Page) -> Content:
    try:
        return read_content(page.text, page.html)
    except InvalidInput as error:
        raise type(error)(f"{page.id}: {error}") from None
