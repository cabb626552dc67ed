"""Have we seen this URL, this page, this record?"""

from urlseen_bloom.errors import (
    Conflict,
    DataLost,
    FilterFull,
    InvalidInput,
    TooLarge,
    Unavailable,
    UnknownFilter,
    UrlseenError,
)

__all__ = [
    "Conflict",
    "DataLost",
    "FilterFull",
    "InvalidInput",
    "TooLarge",
    "Unavailable",
    "UnknownFilter",
    "UrlseenError",
]
