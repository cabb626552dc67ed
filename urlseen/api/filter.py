"""The Python API for use without a server."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

from urlseen.api.local_queue import Hosts, Queue, as_list, as_raws
from urlseen.api.messages import Stats, ToRecord, checked
from urlseen.core.engine import Engine
from urlseen.core.settings import Options
from urlseen.stores import DEFAULT_NAME, locate
from urlseen.urls.batch import Batch
from urlseen_bloom.errors import InvalidInput
from urlseen_bloom.flags import opposite

if TYPE_CHECKING:
    from urlseen.pages import PageIndex
    from urlseen.records import RecordIndex


class Filter:
    """A set of URLs that may call a new one seen, at most at its error rate, and never forgets by accident.

    Of all threads, processes and servers that record one URL in one store, exactly one hears "new".
    `store` is "memory", a folder, a `.bloom` file or a Redis address. A filter reopens with no settings,
    and refuses one that contradicts its own. Each `*_many` method takes URLs, or opaque `keys` that no URL
    rules touch, and answers None for an invalid one, where the method for one URL raises `InvalidInput`.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] = "memory",
        name: str = DEFAULT_NAME,
        *,
        create: bool = True,
        **settings: Unpack[Options],
    ) -> None:
        self._store, name = locate(store, name)
        try:
            self._engine = Engine.open(self._store, name, settings, create)
        except BaseException:
            self._store.close()
            raise

    def seen(self, url: str) -> bool:
        """Record a URL, and say whether it was seen before."""
        return not self._engine.add(self._one(url))[0]

    def add(self, url: str) -> bool:
        """Record a URL, and say whether it is new: the opposite of `seen`."""
        return not self.seen(url)

    def check(self, url: str) -> bool:
        """Say whether a URL is seen, recording nothing. `url in filter` does the same."""
        return not self._engine.check(self._one(url))[0]

    __contains__ = check

    def forget(self, url: str) -> bool:
        """Make a URL of a removable filter new again, and say whether it was seen."""
        return bool(self._engine.forget(self._one(url))[0])

    def seen_many(
        self, urls: Iterable[str] | None = None, *, keys: Iterable[str] | None = None
    ) -> list[bool | None]:
        batch = self._many(urls, keys)
        return batch.answers(opposite(self._engine.add(batch)))

    def check_many(
        self, urls: Iterable[str] | None = None, *, keys: Iterable[str] | None = None
    ) -> list[bool | None]:
        batch = self._many(urls, keys)
        return batch.answers(opposite(self._engine.check(batch)))

    def forget_many(
        self, urls: Iterable[str] | None = None, *, keys: Iterable[str] | None = None
    ) -> list[bool | None]:
        batch = self._many(urls, keys)
        return batch.answers(self._engine.forget(batch))

    def enqueue(
        self,
        urls: Iterable[str],
        *,
        keys: Iterable[str | None] | None = None,
        payloads: Sequence[Any] | None = None,
        priority: int | Sequence[int] = 0,
        force: bool | Sequence[bool] = False,
        delay_seconds: float | Sequence[float] = 0,
        hosts: str | Sequence[str | None] | None = None,
    ) -> list[bool | None]:
        """As `seen_many`, and the new URLs are now pending; with `force`, the seen ones too.

        A URL with a key beside it is decided by that key. `hosts` groups URLs another way than by their
        own hosts. A blocked URL is neither queued nor recorded, and its answer is None.
        """
        request = checked(
            ToRecord,
            enqueue=True,
            priority=list(priority) if isinstance(priority, Sequence) else priority,
            force=list(map(bool, force)) if isinstance(force, Sequence) else bool(force),
            delay_seconds=delay_seconds,
            **{"host" if isinstance(hosts, str) else "hosts": hosts},
        )
        # Unchecked, since a bad item fails only itself.
        request.urls, request.keys = as_list(urls), None if keys is None else as_list(keys)
        request.payloads = as_raws(payloads)
        recording = self._engine.recording_of(request)
        return recording.answers(self._engine.record([recording])[0])

    @property
    def queue(self) -> Queue:
        return Queue(self._engine)

    @property
    def hosts(self) -> Hosts:
        return Hosts(self._engine)

    @property
    def pages(self) -> "PageIndex":
        return self._engine.pages

    @property
    def records(self) -> "RecordIndex":
        return self._engine.records

    def stats(self) -> Stats:
        return self._engine.stats()

    def sync(self) -> None:
        """Make what was recorded survive a power cut, and free what has expired. `close` syncs too."""
        self._engine.maintain()

    def close(self) -> None:
        self._engine.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _one(self, url: str) -> Batch:
        batch = self._engine.batch([url])
        batch.require_valid()
        return batch

    def _many(self, urls: Iterable[str] | None, keys: Iterable[str] | None) -> Batch:
        if urls is not None and keys is None:
            return self._engine.batch(as_list(urls))
        if keys is not None and urls is None:
            return self._engine.batch(None, as_list(keys))
        raise InvalidInput("give either urls or keys")
