"""Where filters are kept: memory, a folder or Redis."""

import os
import re
from pathlib import Path

from urlseen.backends.base import Backend
from urlseen.backends.local import FolderBackend, MemoryBackend
from urlseen_bloom.errors import InvalidInput

DEFAULT_NAME = "default"
_REDIS_SCHEMES = ("redis", "rediss", "redis+cluster", "rediss+cluster", "redis+sentinel", "rediss+sentinel")


def locate(store: str | os.PathLike[str], name: str = DEFAULT_NAME) -> tuple[Backend, str]:
    """Return the backend at an address, and the filter's name: a `.bloom` file gives its own."""
    if store == "memory":
        return MemoryBackend(), name
    if isinstance(store, str) and (scheme := re.match(r"([\w+]+):/", store)):
        if scheme[1].lower() not in _REDIS_SCHEMES:
            raise InvalidInput(
                f"a store is memory, a folder, or starts with {'://, '.join(_REDIS_SCHEMES)}://"
            )
        from urlseen.backends.redis import RedisBackend  # Brings in redis-py and NumPy.

        return RedisBackend(store), name
    if not os.fspath(store):
        raise InvalidInput("the store is empty; give memory, a folder or a Redis address")
    path = Path(store).expanduser().absolute()
    if path.suffix != ".bloom" or path.is_dir():
        return FolderBackend(path), name
    if name not in (DEFAULT_NAME, path.stem):
        raise InvalidInput(f"{path} is the filter {path.stem!r}, not {name!r}; give its folder as the store")
    return FolderBackend(path.parent), path.stem
