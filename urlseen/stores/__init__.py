"""Where filters are kept: memory, a folder or Redis."""

import os
import re
from pathlib import Path

from urlseen.stores.base import Store
from urlseen.stores.local import FolderStore, MemoryStore
from urlseen_bloom.errors import InvalidInput

DEFAULT_NAME = "default"
_REDIS_SCHEMES = ("redis", "rediss", "redis+cluster", "rediss+cluster", "redis+sentinel", "rediss+sentinel")


def locate(
    store: str | os.PathLike[str], name: str = DEFAULT_NAME, patience: float | None = None
) -> tuple[Store, str]:
    """Return the store at an address, and the filter's name: a `.bloom` file gives its own.

    With `patience`, a write gives up after waiting so many seconds for another process.
    """
    if store == "memory":
        return MemoryStore(), name
    if isinstance(store, str) and (scheme := re.match(r"([\w+]+):/", store)):
        if scheme[1].lower() not in _REDIS_SCHEMES:
            raise InvalidInput(
                f"a store is memory, a folder, or starts with {'://, '.join(_REDIS_SCHEMES)}://"
            )
        from urlseen.stores.redis.store import RedisStore  # Brings in redis-py and NumPy.

        return RedisStore(store), name
    if not os.fspath(store):
        raise InvalidInput("the store is empty; give memory, a folder or a Redis address")
    path = Path(store).expanduser().absolute()
    if path.suffix != ".bloom" or path.is_dir():
        return FolderStore(path, patience), name
    if name not in (DEFAULT_NAME, path.stem):
        raise InvalidInput(f"{path} is the filter {path.stem!r}, not {name!r}; give its folder as the store")
    return FolderStore(path.parent, patience), path.stem
