"""Many strings in the buffer that they arrived in, so that a repeated URL makes no Python object."""

import itertools
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from urlseen.api.limits import MAX_BATCH
from urlseen_bloom import kernel
from urlseen_bloom.layout import SPAN

if TYPE_CHECKING:
    from urlseen.urls.texts import _texts as _chosen
else:
    _chosen = kernel.load("urlseen.urls.texts._texts", "urlseen.urls.texts.twin")

__all__ = ["Texts", "decode_lazily", "join_lines", "split_lines", "write_json"]

Body = TypeVar("Body")

# Where the array of a body usually starts. Elsewhere it is decoded as any other list is.
_ARRAY = re.compile(rb'"(urls|keys)"[ \t\r\n]*:[ \t\r\n]*\[')
_ARRAY_WITHIN_BYTES = 4096
_MARK = [secrets.token_hex(16)]
_MARK_JSON = f'["{_MARK[0]}"]'.encode()

write_json = _chosen.write_json


class Texts(Sequence[str]):
    """`text` holds the strings in valid UTF-8, and `spans` says where. Reading one decodes it."""

    __slots__ = ("spans", "text")

    def __init__(self, text: bytes, spans: bytes) -> None:
        self.text, self.spans = text, spans

    def __len__(self) -> int:
        return len(self.spans) // SPAN.size

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> "Texts": ...
    def __getitem__(self, index: int | slice) -> "str | Texts":
        if isinstance(index, slice):
            return Texts(self.text, memoryview(self.spans).cast("Q")[index].tobytes())
        if not -len(self.spans) <= index * SPAN.size < len(self.spans):
            raise IndexError(index)
        start, end = SPAN.unpack_from(self.spans, index * SPAN.size)
        return self.text[start:end].decode()

    def __iter__(self) -> Iterator[str]:
        return (self.text[start:end].decode() for start, end in SPAN.iter_unpack(self.spans))

    def replaced(self, indexes: Iterable[int], strings: Iterable[str]) -> "Texts":
        """Return a copy with these strings at these indexes."""
        pieces, spans, size = [self.text], bytearray(self.spans), len(self.text)
        for index, string in zip(indexes, strings, strict=True):
            pieces.append(string.encode())
            SPAN.pack_into(spans, index * SPAN.size, size, size := size + len(pieces[-1]))
        return Texts(b"".join(pieces), bytes(spans))

    def without(self, indexes: Iterable[int]) -> "Texts":
        gaps = itertools.pairwise([-1, *sorted(indexes), len(self)])
        return Texts(self.text, b"".join([self.spans[(a + 1) * SPAN.size : b * SPAN.size] for a, b in gaps]))


def decode_lazily(raw: bytes, decode: Callable[[bytes], Body], holder: Callable[[Body], Any]) -> Body:
    """Return `decode(raw)`, if possible with `Texts` as the `urls` or `keys` of `holder(body)`."""
    found = _ARRAY.search(raw, 0, _ARRAY_WITHIN_BYTES)
    if found and (read := _chosen.read_json(raw, found.end() - 1, MAX_BATCH)):
        text, spans, end = read
        # Only the decoder knows whose array that was, so it gets the body with a mark in that place.
        try:
            body = decode(b"".join((raw[: found.end() - 1], _MARK_JSON, raw[end:])))
        except Exception:
            return decode(raw)  # Its message may name a place in the body.
        owner, field = holder(body), found[1].decode()
        if getattr(owner, field, None) == _MARK:
            setattr(owner, field, Texts(text, spans))
            return body
    return decode(raw)


def split_lines(text: bytes) -> Sequence[str]:
    """Split at line feeds. Bytes that are not UTF-8 become lone surrogates, and spoil only their own line."""
    spans = _chosen.split_lines(text)
    return Texts(text, spans) if spans else text.decode(errors="surrogateescape").split("\n")


def join_lines(lines: Sequence[str], flags: bytes) -> bytes:
    """Return the flagged lines in UTF-8, each with a line feed after it."""
    if isinstance(lines, Texts):
        return _chosen.join_lines(lines.text, lines.spans, flags)
    return "\n".join([*itertools.compress(lines, flags), ""]).encode()
