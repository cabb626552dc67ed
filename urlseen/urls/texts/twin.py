"""Stands in for the C code where there is no compiler. It declines to read: lists are then faster."""

import itertools

import msgspec

from urlseen_bloom.layout import SPAN


def read_json(raw: bytes, start: int, max_items: int, /) -> tuple[bytes, bytes, int] | None:
    """Read the JSON array of 1 to `max_items` strings at `start`, or return None to leave it to msgspec.

    Return a buffer with the strings in UTF-8, their spans in it, and the place where the array ends in `raw`.
    """
    return None


def split_lines(text: bytes, /) -> bytes | None:
    """Return the spans between line feeds, or None to leave the text to `str.split`, as for bad UTF-8."""
    return None


def join_lines(text: bytes, spans: bytes, flags: bytes, /) -> bytes:
    """Return the flagged strings, each with a line feed after it."""
    return b"".join([text[a:b] + b"\n" for a, b in itertools.compress(SPAN.iter_unpack(spans), flags)])


def write_json(flags: bytes, /) -> bytes:
    """Return flags as a JSON array of booleans, with null for a 2."""
    return msgspec.json.encode([None if flag == 2 else flag != 0 for flag in flags])
