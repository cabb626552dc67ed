"""Have we seen this URL, this page, this record?"""

from typing import TYPE_CHECKING

from urlseen.engine import Stats
from urlseen.filter import Filter
from urlseen.matches import Match, Page, Passage, Record, Verdict
from urlseen.queue.queue import Claim, Claims, QueuedUrl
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

if TYPE_CHECKING:
    from urlseen.client import AsyncClient, Client

__all__ = [
    "AsyncClient",
    "Claim",
    "Claims",
    "Client",
    "Conflict",
    "DataLost",
    "Filter",
    "FilterFull",
    "InvalidInput",
    "Match",
    "Page",
    "Passage",
    "QueuedUrl",
    "Record",
    "Stats",
    "TooLarge",
    "Unavailable",
    "UnknownFilter",
    "UrlseenError",
    "Verdict",
]


def __getattr__(name: str) -> object:
    # On first use, so that a program without a server does not pay for an HTTP stack.
    if name in ("AsyncClient", "Client"):
        from urlseen import client

        return getattr(client, name)
    raise AttributeError(f"module 'urlseen' has no attribute {name!r}")
