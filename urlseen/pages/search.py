"""How passages are looked for: as prose or as code, and without which starter text."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from urlseen.api.matches import Page
from urlseen.pages import code
from urlseen.pages.content import MAX_PAGE_CHARACTERS, read_content
from urlseen.pages.settings import Changes, PageSettings, resolve
from urlseen.pages.winnowing import (
    Shared,
    Tokens,
    Winnowed,
    check_passage_options,
    gram_hashes,
    shared_both_ways,
)
from urlseen_bloom.errors import InvalidInput, TooLarge

# In tokens. A passage of code then has at least 30, or about three lines.
CODE_K, CODE_WINDOW = 20, 11
# The symbol between two files of a submission. It is ignored, so no passage runs from one into the next.
_NEXT_FILE = 0


class Submission(Page, frozen=True):
    """Source files that count as one document."""

    files: tuple[Page, ...] = ()


class Text(msgspec.Struct, array_like=True):
    """A document that is ready to be winnowed, in a form that a work file can hold."""

    id: str
    utf8: bytes
    # For code: the columns of `Tokens`, as 32-bit numbers.
    tokens: bytes | None = None
    # For a submission: the name of each file, and the character at which it starts.
    files: list[tuple[str, int]] = []
    # The fingerprints that too many other documents have.
    boilerplate: list[int] = []

    @classmethod
    def of_prose(cls, id: str, text: str) -> "Text":
        return cls(id, text.encode(errors="surrogatepass"))

    def decoded(self) -> str:
        return self.utf8.decode(errors="surrogatepass")


class Search(NamedTuple):
    settings: PageSettings
    gap: int = 0
    min_length: int = 0
    is_code: bool = False
    # For code. Without it, each file's name says its language.
    language: str | None = None
    # The sorted hashes of every run of k letters in the starter text.
    starter: bytes = b""

    def ignoring(self, starter: Iterable[Page]) -> "Search":
        grams = [gram_hashes(self.winnowed(self.read(page)).letters, self.settings.k) for page in starter]
        return self._replace(starter=np.unique(np.concatenate(grams)).tobytes()) if grams else self

    def read(self, page: Page) -> Text:
        if not self.is_code:
            return Text.of_prose(page.id, read_content(page.text, page.html).text)
        if not isinstance(page, Submission):
            text, tokens = self._lexed(page)
            return Text(page.id, text.encode(errors="surrogatepass"), _packed(tokens))
        texts, files, parts, start = [], [], [np.empty((3, 0), np.intp)], 0
        for file in page.files:
            text, (symbols, starts, ends) = self._lexed(file)
            parts += [
                np.array([[_NEXT_FILE], [start], [start]]),
                np.array([symbols, starts + start, ends + start]),
            ]
            texts.append(text)
            files.append((file.id, start))
            start += len(text) + 1
        joined = "\n".join(texts).encode(errors="surrogatepass")
        return Text(page.id, joined, _packed(Tokens(*np.hstack(parts))), files)

    def winnowed(self, text: Text) -> Winnowed:
        k, window = self.settings.k, self.settings.window
        winnowed = Winnowed(text.decoded() if text.tokens is None else _unpacked(text.tokens), k, window)
        # First, because it goes by fingerprints, and ignoring drops some.
        winnowed.ignore_boilerplate(text.boilerplate)
        if text.files:
            winnowed.ignore(np.flatnonzero(winnowed.letters == _NEXT_FILE), 1)
        if self.starter:
            given, grams = np.frombuffer(self.starter, np.uint64), gram_hashes(winnowed.letters, k)
            winnowed.ignore(np.flatnonzero(given.take(given.searchsorted(grams), mode="clip") == grams), k)
        return winnowed

    def shared(self, page: Winnowed, source: Winnowed) -> Shared:
        return shared_both_ways(page, source, self.gap, self.min_length)

    def _lexed(self, file: Page) -> tuple[str, Tokens]:
        text = file.html if file.text is None else file.text
        if not isinstance(text, str):
            raise InvalidInput("A source file needs its `text`, as a string.")
        if len(text) > MAX_PAGE_CHARACTERS:
            raise TooLarge(f"The file has {len(text):,} characters; the limit is {MAX_PAGE_CHARACTERS:,}.")
        if not (language := self.language or code.language_of(file.id, text)):
            raise InvalidInput(
                "The name does not say which language this is: end it as a source file's, such as in .py, "
                "or name the language (--language, or `language=`)."
            )
        return text, code.tokenize(text, language)


def make_search(changes: Changes, gap: int, min_length: int, is_code: bool, language: str | None) -> Search:
    """Check what a caller has asked for, and fill in the defaults. Naming a language implies code."""
    check_passage_options(gap, min_length)
    is_code = is_code or language is not None
    settings = resolve({"k": CODE_K, "window": CODE_WINDOW} if is_code else None, changes)
    return Search(
        settings, gap, min_length, is_code, None if language is None else code.language_named(language)
    )


def _packed(tokens: Tokens) -> bytes:
    return np.array(tokens, np.uint32).tobytes()


def _unpacked(packed: bytes) -> Tokens:
    symbols, starts, ends = np.frombuffer(packed, np.uint32).reshape(3, -1)
    return Tokens(symbols, starts.astype(np.intp), ends.astype(np.intp))
