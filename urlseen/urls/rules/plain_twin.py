"""Stands in for the C shortcut where there is no compiler: it leaves every URL to the full parser."""

from collections.abc import Sequence

from urlseen_bloom.layout import SPAN


def keys(
    urls: Sequence[str], profile: int, dropped: bytes, tracking: bytes, max_bytes: int, /
) -> tuple[list[str], Sequence[int]]:
    """Return a list with the key of each plain URL, and the indexes of the others, which stay as given."""
    return list(urls), range(len(urls))


def keys_within(
    text: bytes, spans: bytes, profile: int, dropped: bytes, tracking: bytes, max_bytes: int, /
) -> tuple[bytes, bytes, Sequence[int]]:
    """Return the keys of the URLs at these spans, as a buffer and spans, and the indexes left empty."""
    return b"", bytes(len(spans)), range(len(spans) // SPAN.size)
