"""Prefixes, patterns and blocks. They match a URL as it was given, or as the filter's rules spell it."""

import contextlib
import fnmatch
import functools
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from urllib.parse import quote

from urlseen.api.messages import InvalidInput
from urlseen.api.operating import Block
from urlseen.frontier.policy import domains_of
from urlseen.urls.rules import UrlRules, escapes, standard
from urlseen.urls.rules.hosts import GROUP

_WILDCARD = re.compile(r"[*?]|\[!?\]?[^\]]*\]")
_START = re.compile(r"https?://", re.IGNORECASE)
# Stands for the rest of a URL while its start is spelt. The rules leave it as it is.
_REST = "urlseenrest"
_GRAM = 4


class Speller:
    def __init__(self, rules: UrlRules) -> None:
        self._rules, self._is_literal = rules, rules.profile == "none"

    def url(self, url: str) -> str:
        with contextlib.suppress(InvalidInput):
            return self._rules.key(url)
        return url

    def spellings(self, text: str, spell: Callable[[str], str]) -> set[str]:
        with contextlib.suppress(InvalidInput):  # An earlier release stored any prefix.
            return {text, spell(text)}
        return {text}

    def prefix(self, prefix: str) -> str:
        """Raise if no URL can start so."""
        if self._is_literal or any(x.startswith(prefix.lower()) for x in ("http://", "https://")):
            return prefix if self._is_literal else prefix.lower()
        if start := _START.match(prefix):
            if not re.search(r"[/?#]", prefix[start.end() :]):  # It may end in the middle of a name.
                spelt = self.url(prefix)
                return spelt.removesuffix("/") if prefix[-1].isalpha() else prefix.lower()
            path, mark, query = prefix.partition("?")
            with contextlib.suppress(InvalidInput):
                if mark:
                    return f"{self._rules.key(path)}?{_escaped(query)}"
                head, found, _ = self._rules.key(path + _REST).rpartition(_REST)
                return head if found else prefix
        raise InvalidInput(
            f"no URL starts with {standard.quoted(prefix)}; begin with https://, or use a pattern with *",
            "invalid_prefix",
        )

    def pattern(self, pattern: str) -> str:
        wildcard = _WILDCARD.search(pattern)
        head = pattern[: wildcard.start()] if wildcard else pattern
        if self._is_literal:
            return pattern
        if not wildcard:
            return self._rules.key(pattern)
        rest = pattern[len(head) :]
        pieces = zip(_WILDCARD.findall(rest), map(_escaped, _WILDCARD.split(rest)[1:]), strict=True)
        return self.prefix(head) + "".join(map("".join, pieces))


class Prefixes:
    """Any number of them cost one binary search."""

    def __init__(self, prefixes: Iterable[str]) -> None:
        self._shortest: list[str] = []
        for prefix in sorted(prefixes):
            if not self._shortest or not prefix.startswith(self._shortest[-1]):
                self._shortest.append(prefix)

    def match(self, url: str) -> bool:
        place = bisect_right(self._shortest, url)
        return bool(place) and url.startswith(self._shortest[place - 1])


class Patterns:
    """Each is filed under its rarest few letters, so a URL is tried against hardly any."""

    def __init__(self, patterns: Iterable[str]) -> None:
        grams = {x: {gram for text in _WILDCARD.split(x) for gram in _grams(text)} for x in patterns}
        uses = Counter(gram for some in grams.values() for gram in some)
        self._filed: dict[str, list[str]] = {}
        for pattern, some in grams.items():
            self._filed.setdefault(min(some, key=uses.__getitem__, default=""), []).append(pattern)

    def match(self, url: str) -> bool:
        found = self._filed.keys() & {"", *_grams(url)} if self._filed else ()
        return any(_compiled(pattern)(url) for gram in found for pattern in self._filed[gram])


class UrlTest:
    """Matches a URL if any of the blocks' prefixes and patterns do. Their hosts are not its concern."""

    def __init__(self, blocks: Sequence[Block], speller: Speller) -> None:
        self._prefixes = Prefixes(
            each
            for x in blocks
            if not x.pattern
            for each in speller.spellings(x.prefix or "", speller.prefix)
        )
        self._patterns = Patterns(
            each for x in blocks if x.pattern for each in speller.spellings(x.pattern, speller.pattern)
        )

    def match(self, url: str, spelt: str) -> bool:
        return any(self._prefixes.match(x) or self._patterns.match(x) for x in {url, spelt})


class BlockList:
    def __init__(self, blocks: Sequence[Block], rules: UrlRules) -> None:
        self.blocks, self.speller = blocks, Speller(rules)
        by_host: dict[str | None, list[Block]] = {}
        for block in blocks:
            by_host.setdefault(block.host, []).append(block)
        self._tests = {host: UrlTest(some, self.speller) for host, some in by_host.items()}
        self._has_groups = any(host and host.startswith(GROUP) for host in by_host)

    def covers(self, url: str, spelt: str, hosts: Iterable[str]) -> bool:
        owners: list[str | None] = [None, *hosts]
        if self._has_groups:
            owners += [GROUP + domain for host in hosts for domain in domains_of(host)]
        return any(self._tests[owner].match(url, spelt) for owner in owners if owner in self._tests)


def _grams(text: str) -> list[str]:
    return [text[n : n + _GRAM] for n in range(len(text) - _GRAM + 1)]


def _escaped(text: str) -> str:
    return escapes.normalise(quote(text, safe="".join(map(chr, range(33, 127))), errors="replace"))


@functools.lru_cache(maxsize=4096)
def _compiled(pattern: str) -> Callable[[str], object]:
    return re.compile(fnmatch.translate(pattern)).match
