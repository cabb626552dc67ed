"""The choices that a user can make, checked."""

from collections.abc import Sequence

import msgspec

from urlseen_bloom.errors import InvalidInput

METHODS = ("default", "iwm", "rgm")
# For one record of an index.
MAX_FIELDS = 256
MAX_RECORD_CHARACTERS = 20_000

Ranks = Sequence[str] | Sequence[Sequence[str]]


class RecordSettings(msgspec.Struct, frozen=True):
    """How an index compares records. With no threshold, it takes the one that `dedupe` does."""

    threshold: float | None = None
    ignore: list[str] = []
    rank: list[list[str]] = []
    merge: str = "sure"
    distinct: list[str] = []


def check_threshold(threshold: object) -> None:
    if threshold is not None and not (isinstance(threshold, int | float) and 0 < threshold <= 1):
        raise InvalidInput(f"The threshold must be above 0 and at most 1, not {threshold!r}.")


def read_ranks(rank: Ranks) -> list[Sequence[str]]:
    """Return one list of columns for each user."""
    if isinstance(rank, str):
        return [rank]  # which find_columns refuses, with advice
    one_user = [name for name in rank if isinstance(name, str)]
    return [one_user] if one_user else list(rank)
