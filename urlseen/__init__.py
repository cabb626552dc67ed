"""Have we seen this URL, this page, this record?"""

import importlib
from typing import TYPE_CHECKING

from urlseen.api.matches import Match, Page, Passage, Record, Verdict
from urlseen.api.messages import (
    Claim,
    Claims,
    Conflict,
    DataLost,
    FilterFull,
    InvalidInput,
    QueuedUrl,
    TooLarge,
    Unavailable,
    UnknownFilter,
    UrlseenError,
)
from urlseen.api.operating import Block, Host, LogPage, Stats, Visit

if TYPE_CHECKING:
    from urlseen.api.client import AsyncClient, Client
    from urlseen.api.filter import Filter

__all__ = [
    "AsyncClient",
    "Block",
    "Claim",
    "Claims",
    "Client",
    "Conflict",
    "DataLost",
    "Filter",
    "FilterFull",
    "Host",
    "InvalidInput",
    "LogPage",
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
    "Visit",
]


# Loaded on first use: a program without a server needs no HTTP stack, and a client needs no filter.
_LAZY = {"AsyncClient": "urlseen.api.client", "Client": "urlseen.api.client", "Filter": "urlseen.api.filter"}


def __getattr__(name: str) -> object:
    if name in _LAZY:
        return getattr(importlib.import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'urlseen' has no attribute {name!r}")
