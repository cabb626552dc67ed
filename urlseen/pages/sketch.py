"""What is kept of a page, and when two pages are near-duplicates."""

import itertools
import zlib
from array import array
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from urlseen.api.matches import Page
from urlseen.pages.characters import Units, fold, letters
from urlseen.pages.content import Content, read_content
from urlseen.pages.facts import Facts, read_facts, recalled_facts, swapped
from urlseen.pages.kernel import loops
from urlseen.pages.settings import PageSettings, bands_and_rows
from urlseen.pages.winnowing import fingerprints
from urlseen.stores.index.base import Entry, bucket_key, check_id

_HASH_BYTES, _KEY_BYTES = 4, 8
# A page with fewer words has nothing to compare. Beside a script or a picture it takes more, since a few
# words are then a caption or "Loading, please wait".
_MIN_WORDS = 5
_MIN_WORDS_BESIDE_MEDIA = 25
# Fewer changed figures than this are a date, a time and a counter rather than a table.
_MIN_CHANGED_FIGURES = 5
_MIN_NUMERIC_SHARE_OF_CHANGES = 0.8
# The shingles of the shortest article. Fewer are a changed word or two.
_MIN_OWN_SHINGLES = 20
# More shingles than a footer or a cookie notice has.
_MIN_DISCARDED_ARTICLE = 150


class Sketch(msgspec.Struct, array_like=True, frozen=True):
    """Each field but `text` and `facts` is a sorted set of 32-bit hashes."""

    shingles: bytes  # odd if it holds a number
    figures: bytes  # odd if it is a price
    lead: bytes  # the shingles of `Content.lead`
    labels: bytes
    text: bytes  # UTF-8, if passages are wanted
    # The shingles of `Content.rest`; none if they are few. None for text, and in entries of urlseen 1.0.
    rest: bytes | None = None
    facts: Facts | None = None  # None in entries of urlseen 1


decode_sketch = msgspec.msgpack.Decoder(Sketch).decode


class Likeness(NamedTuple):
    similarity: float
    # Why the pages are different ones however high that is, or "".
    objection: str = ""


def prepare(page: Page, settings: PageSettings) -> Entry:
    """Return a page as the index would keep it. It has no keys if there is nothing to compare."""
    content, units = _read(page)
    sketch = make_sketch(content, units, settings)
    if not sketch.shingles or is_too_short(content, units):
        return Entry(page.id, b"")
    marks = marks_of(letters(units)[0], settings) if settings.passages else b""
    return Entry(page.id, msgspec.msgpack.encode(sketch), keys_of(sketch, settings), marks)


def bands_of(page: Page, settings: PageSettings) -> tuple[bytes, int]:
    """Return the keys that `prepare` gives a page, and about the size of its blob, with far less work.

    The last key is left out. It needs the shingles in order, and pages that share it share all the others.
    """
    content, units = _read(page)
    shingles = b"" if is_too_short(content, units) else _shingle_list(units, settings)
    return shingles and band_keys(shingles, settings)[:-_KEY_BYTES], len(shingles)


def blob_of(page: Page, settings: PageSettings) -> bytes:
    return msgspec.msgpack.encode(make_sketch(*_read(page), settings))


def keys_of(sketch: Sketch, settings: PageSettings) -> list[int]:
    """Return keys for the facts, for each band, and for the whole text.

    Siblings in one template share nearly all bands, and only their facts lead a copy to the right one. Each
    such key includes a band, so pages that share it share that band too.
    """
    bands = array("q", band_keys(sketch.shingles, settings)).tolist()
    assert sketch.facts
    kinds = [sketch.facts.headings, sketch.facts.figures, sketch.facts.link_texts]
    named = enumerate(zip([*kinds, b"".join(kinds)], itertools.cycle(bands[:-1])))
    return [bucket_key(b"%d %d %b" % (kind, band, facts)) for kind, (facts, band) in named if facts] + bands


def band_keys(shingles: bytes, settings: PageSettings) -> bytes:
    return loops.band_keys(shingles, *bands_and_rows(settings.threshold))


def marks_of(text_letters: Units, settings: PageSettings) -> bytes:
    return sorted_set(fingerprints(text_letters, settings.k, settings.window)[0])


def _read(page: Page) -> tuple[Content, Units]:
    check_id(page.id)
    content = read_content(page.text, page.html)
    return content, fold(content.text)[0]


def make_sketch(content: Content, units: Units, settings: PageSettings) -> Sketch:
    labels = sorted({zlib.crc32(label.casefold().encode(errors="surrogatepass")) for label in content.labels})
    shingles = _shingles(units, settings)
    return Sketch(
        shingles,
        figures=sorted_set(np.frombuffer(loops.figure_hashes(units), np.uint32)),
        lead=_shingles(fold(content.lead)[0], settings) if content.lead else b"",
        labels=array("I", labels).tobytes(),
        text=content.text.encode(errors="surrogatepass") if settings.passages else b"",
        rest=None if content.rest is None else _rest(content.rest, shingles, settings),
        facts=read_facts(content),
    )


def is_unchanged(stored: bytes, blob: bytes) -> bool:
    """Return whether a stored blob is of the same page, though it may lack the later parts."""
    if stored == blob or not stored or not blob:
        return stored == blob
    old = decode_sketch(stored)
    new = decode_sketch(blob)
    return not old.facts and old == msgspec.structs.replace(
        new, facts=None, rest=None if old.rest is None else new.rest
    )


def first_parts(blob: bytes) -> bytes:
    """Return the parts of a blob that every release has stored, by which a page without an id is known."""
    return blob and msgspec.msgpack.encode(msgspec.structs.astuple(decode_sketch(blob))[:5])


def is_too_short(content: Content, units: Units) -> bool:
    words = _MIN_WORDS_BESIDE_MEDIA if content.has_media else _MIN_WORDS
    # The start of a page nearly always settles it.
    return not any(loops.shingle_hashes(part, words, False) for part in (units[: 10 * words], units))


def likeness(first: Sketch, second: Sketch, settings: PageSettings) -> Likeness:
    """Return the exact Jaccard index of two pages' shingles. `first` is the one that would be dropped."""
    shared, shared_numeric = loops.overlap(first.shingles, second.shingles)
    own = (_size(first.shingles) - shared, _size(second.shingles) - shared)
    similarity = shared / max(shared + sum(own), 1)
    if similarity < settings.threshold or settings.similarity_only:
        return Likeness(similarity)
    own_numeric = _odd(first.shingles) + _odd(second.shingles) - 2 * shared_numeric
    differ_in_numbers = own_numeric >= _MIN_NUMERIC_SHARE_OF_CHANGES * sum(own)
    if differ_in_numbers and _figures_differ(first.figures, second.figures):
        return Likeness(similarity, "their numbers differ")
    if _lacks_lead(first, second) and _lacks_lead(second, first):
        return Likeness(similarity, "their headlines and first lines differ")
    if min(own) >= _MIN_OWN_SHINGLES and _each_has_own(first.labels, second.labels):
        return Likeness(similarity, "each has text of its own in a shared template")
    if _rest_differs(first, second, settings.threshold):
        return Likeness(similarity, "most of their text is outside the main content, and differs")
    return Likeness(similarity, _swap(first, second, min(own) > 0, differ_in_numbers))


def _swap(page: Sketch, kept: Sketch, each_has_own_text: bool, differ_in_numbers: bool) -> str:
    assert page.facts
    facts = kept.facts
    if not facts:
        # Its links were never stored, nor perhaps its text.
        may_swap_figures = not kept.text and (each_has_own_text or _each_has_own(page.figures, kept.figures))
        if may_swap_figures or (each_has_own_text and page.facts.link_texts):
            return "the kept page was stored without its facts, and may differ in one"
        facts = (
            recalled_facts(kept.text.decode(errors="surrogatepass"), page.facts) if kept.text else page.facts
        )
        if _each_has_own(page.labels, kept.labels):
            return "each has a heading that the other lacks"
    kind = swapped(page.facts, facts, differ_in_numbers)
    return kind and f"each has a {kind} that the other lacks"


def _rest_differs(page: Sketch, kept: Sketch, threshold: float) -> bool:
    """Return whether extraction may have chosen the template of both pages, and thrown away the article."""
    if not page.rest or kept.rest is None:
        return False
    if len(page.rest) <= len(page.shingles) and len(kept.rest) <= len(kept.shingles):
        return False
    lost = _size(page.rest) - max(loops.overlap(page.rest, part)[0] for part in (kept.rest, kept.shingles))
    is_an_article = lost > max(_size(page.shingles), _MIN_DISCARDED_ARTICLE)
    return is_an_article or lost > (1 - threshold) * _size(page.rest)


def _figures_differ(first: bytes, second: bytes) -> bool:
    if first == second:
        return False
    shared, shared_prices = loops.overlap(first, second)
    changed = min(_size(first), _size(second)) - shared
    return changed >= _MIN_CHANGED_FIGURES or min(_odd(first), _odd(second)) > shared_prices


def _lacks_lead(page: Sketch, other: Sketch) -> bool:
    return 2 * loops.overlap(page.shingles, other.lead)[0] < _size(other.lead)


def _each_has_own(first: bytes, second: bytes) -> bool:
    return min(_size(first), _size(second)) > loops.overlap(first, second)[0]


def _size(hashes: bytes) -> int:
    return len(hashes) // _HASH_BYTES


def _odd(hashes: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(hashes, np.uint32) & 1))


def _rest(text: str, chosen: bytes, settings: PageSettings) -> bytes:
    rest = _shingles(fold(text)[0], settings)
    # Most pages have far less, and storing it would settle nothing.
    return rest if 2 * len(rest) > len(chosen) else b""


def _shingles(units: Units, settings: PageSettings) -> bytes:
    return sorted_set(np.frombuffer(_shingle_list(units, settings), np.uint32))


def _shingle_list(units: Units, settings: PageSettings) -> bytes:
    return loops.shingle_hashes(units, settings.shingle_size, settings.shingles == "characters")


def sorted_set(values: NDArray[np.unsignedinteger]) -> bytes:
    # Several times quicker than np.unique.
    values = np.sort(values)
    later = values[1:]
    return b"".join([values[:1].tobytes(), later[later != values[:-1]].tobytes()])
