"""Hashing and probing, from the C extension or from its twin in Python. docs/kernel.md defines the bits.

A layer is a writable buffer of whole blocks. The caller holds a lock around `find_new` and `insert`.
"""

import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

from urlseen_bloom.layout import BLOCK_CELLS, DIGEST_BYTES, SCHEMES

__all__ = [
    "BLOCK_CELLS",
    "DIGEST_BYTES",
    "NAME",
    "SCHEMES",
    "VECTORS",
    "cache",
    "cached",
    "digest",
    "digest_within",
    "find_new",
    "insert",
    "load",
    "remove",
    "spell_cells",
]


def load(extension: str, twin: str) -> ModuleType:
    """Return the C extension, or its twin if it does not load or URLSEEN_KERNEL is "python"."""
    if os.environ.get("URLSEEN_KERNEL") != "python":
        try:
            return importlib.import_module(extension)
        except ImportError:
            pass
    return importlib.import_module(twin)


if TYPE_CHECKING:
    from urlseen_bloom import _kernel as _chosen
else:
    _chosen = load("urlseen_bloom._kernel", "urlseen_bloom.twin")

NAME = _chosen.NAME
VECTORS = _chosen.VECTORS
digest = _chosen.digest
digest_within = _chosen.digest_within
find_new = _chosen.find_new
insert = _chosen.insert
remove = _chosen.remove
cached = _chosen.cached
cache = _chosen.cache
spell_cells = _chosen.spell_cells
