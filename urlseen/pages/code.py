"""Source code as tokens, in which neither names nor comments nor layout show."""

import enum
import fnmatch
import functools
import posixpath
import re
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from pygments import lexers
from pygments.token import Comment, Keyword, Name, String
from pygments.util import ClassNotFound

from urlseen.pages.winnowing import Tokens
from urlseen_bloom.errors import InvalidInput

# The symbol of every name. That of any other token is the checksum of its text.
_NAME = 1
_WORD_OR_SIGN = re.compile(r"\w+|\S")
_CRLF = re.compile("\r\n")


class _Role(enum.Enum):
    COMMENT = enum.auto()
    NAME = enum.auto()
    KEYWORD = enum.auto()
    STRING = enum.auto()
    OTHER = enum.auto()


def language_named(name: str) -> str:
    """Return Pygments' own name for a language."""
    try:
        return str(lexers.find_lexer_class_by_name(name).name)
    except ClassNotFound:
        raise InvalidInput(
            f"Pygments knows no language {name!r:.40}: `pygmentize -L lexers` lists their names."
        ) from None


def language_of(file_name: str, text: str | None = None) -> str | None:
    """Return the language that a file's name says. Its text settles an ending such as .m or .pl."""
    name = posixpath.basename(file_name)
    for spelling in dict.fromkeys([name, name.lower()]):
        if found := lexers.find_lexer_class_for_filename(spelling, text):
            return None if found.name == "Text only" else str(found.name)
    return None


def may_be_in(language: str, file_name: str) -> bool:
    """Return whether a file's name fits a language, or says none."""
    name = posixpath.basename(file_name).lower()
    fits = any(fnmatch.fnmatchcase(name, pattern.lower()) for pattern in _lexer(language).filenames)
    return fits or not language_of(file_name)


def tokenize(text: str, language: str) -> Tokens:
    # Lexers know only \n as the end of a line, and no byte order mark.
    plain = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", " ") + "\n"
    symbols, starts, ends = np.array([*_tokens(plain, language)], np.intp).reshape(-1, 3).T
    if "\r\n" in text:
        returns = np.array([found.start() - n for n, found in enumerate(_CRLF.finditer(text))])
        starts, ends = starts + returns.searchsorted(starts), ends + returns.searchsorted(ends)
    return Tokens(symbols.astype(np.uint32), starts, ends)


def _tokens(text: str, language: str) -> Iterator[tuple[int, int, int]]:
    end = 0
    for _, kind, value in _lexer(language).get_tokens_unprocessed(text):
        # A lexer that calls another may give offsets from the start of the part, so they are found again.
        if not (value := value.strip()) or (start := text.find(value, end)) < 0:
            continue
        end = start + len(value)
        role = _role(kind)
        if role is _Role.NAME:
            yield _NAME, start, end
        elif role is _Role.STRING:
            yield _symbol(value.replace("'", '"')), start, end
        elif role is _Role.COMMENT:
            continue
        elif len(value) == 1:
            yield _symbol(value), start, end
        else:
            # Lexers give `);` or a macro's body as one token or several, depending on the layout.
            for part in _WORD_OR_SIGN.finditer(text, start, end):
                yield _symbol(part[0].lower() if role is _Role.KEYWORD else part[0]), *part.span()


def _symbol(token: str) -> int:
    return zlib.crc32(token.encode(errors="surrogatepass"))


@functools.cache
def _role(kind: Any) -> _Role:
    if kind in String.Doc or (
        kind in Comment and kind not in Comment.Preproc and kind not in Comment.PreprocFile
    ):
        return _Role.COMMENT
    roles = ((Name, _Role.NAME), (Keyword, _Role.KEYWORD), (String, _Role.STRING))
    return next((role for parent, role in roles if kind in parent), _Role.OTHER)


@functools.cache
def _lexer(language: str) -> Any:
    lexer = lexers.find_lexer_class(language)
    assert lexer
    return lexer()
