"""A page's headings, figures and links. A copy may add or remove one, but never swap one for another."""

import collections
import re
import unicodedata
import zlib
from array import array
from collections.abc import Iterable

import msgspec

from urlseen.pages.content import Content
from urlseen.pages.figures import figures

_LONGEST_FIRST_LINE = 160
_OPENING_LINES = 3
# Spaces and punctuation, but not the signs of C++, C#, -5 or 1.5.
_NOT_MEANT = re.compile(
    r"[\s!\"&'()*/:;<=>?@\[-`{-~¶§«»·\u2000-\u206f\u3000-\u3003\u3008-\u3011]+|[-.,](?!\d)|(?<=\w)-|(?<!\w)#+"
)


class Facts(msgspec.Struct, array_like=True, frozen=True):
    """Each field is an array of 32-bit hashes, in the page's order."""

    headings: bytes
    openers: bytes  # the title and the first lines, where another page's heading may stand instead
    figures: bytes
    link_texts: bytes
    link_targets: bytes


def read_facts(content: Content) -> Facts:
    openers = [line for line in content.text.lstrip().split("\n", _OPENING_LINES)[:-1] if line.strip()]
    first_line = [line for line in openers[:1] if len(line) <= _LONGEST_FIRST_LINE]
    headings = [text for text in map(_meant, content.headings or (content.title, *first_line)) if text]
    return Facts(
        _hashes(headings),
        _hashes(_meant(line) for line in (content.title, *openers) if len(line) <= _LONGEST_FIRST_LINE),
        _hashes(figures(content.text)),
        _hashes(_meant(text) for text, _ in content.links),
        _hashes(target for _, target in content.links),
    )


def recalled_facts(text: str, page: Facts) -> Facts:
    """Return what the text of a page that was stored without its facts says of them, beside another page.

    Any line may have been a heading. So if it lacks one of the other page's, it is taken to have its own.
    """
    facts = read_facts(Content(text))
    lines = _hashes(map(_meant, text.split("\n")))
    own = _hashes(["\n"]) if _set(page.headings) - _set(lines) - _set(page.openers[:4]) else b""
    return msgspec.structs.replace(facts, headings=own, openers=lines)


def swapped(first: Facts, second: Facts, differ_in_numbers: bool) -> str:
    """Name the kind of fact of which each page has one that the other lacks, if there is any.

    Pages that `differ_in_numbers` and little else may also have swapped figures that both have elsewhere.
    """
    if first == second:
        return ""
    if _has_own_heading(first, second) and _has_own_heading(second, first):
        return "heading"
    if first.figures != second.figures:
        count = collections.Counter if differ_in_numbers else lambda hashes: collections.Counter(set(hashes))
        ours, theirs = (count(array("I", facts.figures)) for facts in (first, second))
        # With the same figures in other places, 2 to 1 has become 1 to 2.
        if (ours - theirs and theirs - ours) or (differ_in_numbers and ours == theirs):
            return "figure"
    return "link" if _has_own_link(first, second) and _has_own_link(second, first) else ""


def _has_own_heading(page: Facts, other: Facts) -> bool:
    return bool(_set(page.headings) - _set(other.headings) - _set(other.openers))


def _has_own_link(page: Facts, other: Facts) -> bool:
    """A mirror has other targets, and a counter other text. Only a link that differs in both is another."""
    texts, targets = _set(other.link_texts), _set(other.link_targets)
    links = zip(array("I", page.link_texts), array("I", page.link_targets), strict=True)
    return any(text not in texts and target not in targets for text, target in links)


def _meant(text: str) -> str:
    return _NOT_MEANT.sub("", unicodedata.normalize("NFKC", text).casefold())


def _hashes(texts: Iterable[str]) -> bytes:
    return array("I", [zlib.crc32(text.encode("utf-8", "surrogatepass")) for text in texts]).tobytes()


def _set(hashes: bytes) -> set[int]:
    return set(array("I", hashes))
