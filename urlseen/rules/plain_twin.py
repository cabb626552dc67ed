"""Stands in for the C shortcut where there is no compiler: it leaves every URL to the full parser."""

from collections.abc import Sequence


def keys(
    urls: list[str], profile: int, dropped: bytes, tracking: bytes, max_bytes: int, /
) -> tuple[list[str], Sequence[int]]:
    """Return a list with the key of each plain URL, and the indexes of the others, which stay as given."""
    return list(urls), range(len(urls))
