"""The settings that an index of pages is built with."""

import functools
import math
from typing import Annotated, Any, Literal, TypedDict

import msgspec

from urlseen.pages.twin import MAX_HASHES
from urlseen.stores.index.base import Parameters
from urlseen_bloom.errors import Conflict, InvalidInput

# Changes with anything that changes a shingle, a key, a mark or the blob.
HASH_VERSION = 1
# The chance that the bands miss a pair at the threshold itself. It falls steeply above.
_MISS_RATE = 0.002

Shingles = Literal["words", "characters"]


class Changes(TypedDict, total=False):
    """Settings as a caller gives them. One that is missing or None is the stored one, else the default."""

    threshold: float | None
    shingles: Shingles | None
    shingle_size: int | None
    passages: bool | None
    k: int | None
    window: int | None
    similarity_only: bool | None


class PageSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    threshold: Annotated[float, msgspec.Meta(ge=0.1, le=1)] = 0.8
    shingles: Shingles = "words"
    shingle_size: Annotated[int, msgspec.Meta(ge=1, le=64)] = 5
    passages: bool = True
    k: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 25
    window: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 26
    similarity_only: bool = False


def as_parameters(settings: PageSettings) -> Parameters:
    """`similarity_only` is stored only where it is on."""
    parameters = {"hash_version": HASH_VERSION, **msgspec.structs.asdict(settings)}
    return dict(item for item in parameters.items() if item != ("similarity_only", False))


def resolve(stored: Parameters | None, changes: Changes) -> PageSettings:
    values: dict[str, Any] = dict(stored or {})
    if (version := values.pop("hash_version", HASH_VERSION)) != HASH_VERSION:
        raise Conflict(f"The pages were hashed by version {version}, not {HASH_VERSION}: upgrade urlseen.")
    values |= {name: value for name, value in changes.items() if value is not None}
    try:
        return msgspec.convert(values, PageSettings)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"A page setting is wrong: {error}.") from None


@functools.cache
def bands_and_rows(threshold: float) -> tuple[int, int]:
    """Return the longest bands, and the fewest of them, that keep to the miss rate.

    Recall is all that matters here, since each candidate is then checked exactly.
    """
    for rows in range(MAX_HASHES, 0, -1):
        missed_by_one = 1 - threshold**rows
        for bands in range(1, MAX_HASHES // rows + 1):
            if math.pow(missed_by_one, bands) <= _MISS_RATE:
                return bands, rows
    raise AssertionError("the lowest threshold allowed is within reach of one-row bands")
