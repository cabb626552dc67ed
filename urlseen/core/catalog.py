"""The named filters of one store, kept open, within a cap on their number and size."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from urlseen.api.messages import DataLost, FilterFull, Unavailable, UnknownFilter, UrlseenError
from urlseen.core.engine import Engine, create_filter, recover_filter
from urlseen.core.settings import Settings
from urlseen.core.troubles import Troubles
from urlseen.stores.base import Store, check_name

Result = TypeVar("Result")


class Caps(NamedTuple):
    """Checked when a filter is created. Growth is never refused, since that would stop a crawl."""

    filters: int = 256
    total_bytes: int = 16 * 10**9


NO_CAPS = Caps(sys.maxsize, sys.maxsize)


_UPGRADE_WAIT_SECONDS = 1.0


class _Upgrade(threading.Thread):
    """Upgrades one filter, and then adds it to those that are open."""

    def __init__(self, engine: Engine, opened: dict[str, Engine]) -> None:
        super().__init__(daemon=True)
        self._engine, self._opened, self._is_stopping = engine, opened, False
        self.error: Exception | None = None
        self.began = time.monotonic()
        self.start()

    def run(self) -> None:
        try:
            if self._engine.upgrade(lambda: self._is_stopping):
                self._opened[self._engine.name] = self._engine
                return
        except Exception as error:
            self.error = error
        self._engine.data.close()

    def stop(self) -> None:
        self._is_stopping = True
        self.join()


class Catalog:
    def __init__(self, store: Store, defaults: Settings, caps: Caps) -> None:
        self.store, self.defaults, self._caps = store, defaults, caps
        self.opened: dict[str, Engine] = {}
        self.troubles = Troubles()
        self._lock = threading.RLock()
        self._opening: dict[str, threading.Lock] = {}
        self._upgrading: dict[str, _Upgrade] = {}

    def get(self, name: str) -> Engine:
        """Raises `Unavailable` while the filter is being upgraded, if that takes more than a moment."""
        if engine := self.opened.get(name):
            return engine
        with self._opening.setdefault(name, threading.Lock()):
            if name not in self.opened and name not in self._upgrading:
                try:
                    self.take(Engine.open(self.store, name, {}, upgrades=False))
                finally:
                    self._opening.pop(name, None)
        if upgrading := self._upgrading.get(name):
            upgrading.join(
                _UPGRADE_WAIT_SECONDS if upgrading.began + _UPGRADE_WAIT_SECONDS > time.monotonic() else 0
            )
            if upgrading.is_alive():
                raise Unavailable(
                    f"the queue of {name!r} is being upgraded, as the log tells; try again", "upgrading"
                )
            self._upgrading.pop(name, None)
            if upgrading.error:
                raise upgrading.error
        return self.get(name)

    def take(self, engine: Engine) -> None:
        """Serve an open filter, once a thread has upgraded it if it needs that."""
        if engine.data.old_queue():
            self._upgrading[engine.name] = _Upgrade(engine, self.opened)
        elif self.opened.setdefault(engine.name, engine).data is not engine.data:
            engine.data.close()

    def use(self, name: str, work: Callable[[Engine], Result]) -> Result:
        """Run `work` on a filter, following its name if another process has replaced it."""
        try:
            try:
                engine = self.get(name)
                try:
                    return work(engine)
                except UnknownFilter:
                    self._discard(engine)
                return work(self.get(name))
            except OSError as error:
                raise Unavailable(f"the store cannot serve: {error}") from error
        except UrlseenError as error:
            self.troubles.note(name, error)
            raise

    def put(self, name: str, options: Mapping[str, Any]) -> bool:
        """Create a filter, or check that it has these settings. Say whether it was created."""
        with self._lock:
            created = False
            if check_name(name) not in self.store.names():
                settings = self.defaults.with_options(options)
                self._require_room(settings)
                created = create_filter(self.store, name, settings, options.get("rules_from") or ())
            self.use(name, Engine.stats)  # Follows the name, if the filter that we hold was replaced.
            self.get(name).apply(options)
            return created

    def delete(self, name: str) -> None:
        if upgrading := self._upgrading.pop(name, None):
            upgrading.stop()
        engine = self.opened.get(name)
        try:
            self.store.delete(name)
        except UnknownFilter:
            if name not in self.names():  # Else the store has lost it, and this is the way on.
                raise
            self.store.mark_deleted(name)
        finally:
            self.troubles.forget(name)
            if engine:
                self._discard(engine)

    def reset(self, name: str) -> None:
        """Replace a filter, in one step, by an empty one with the same settings and host rules."""
        with self._lock:
            settings = self.use(name, lambda engine: Settings.stored_in(engine.seen.state()[0]))
            create_filter(self.store, name, settings, [name], replace=True)

    def recover(self, name: str) -> None:
        if engine := self.opened.get(name):
            self._discard(engine)
        recover_filter(self.store, check_name(name))
        self.troubles.forget(name)

    def check_health(self) -> None:
        """Raise if the store is out of reach, takes no writes, or has lost data of a filter in use."""
        self.store.names()
        for name in self.opened.keys() | self.troubles.lost():
            with contextlib.suppress(UnknownFilter):
                self.use(name, Engine.check_health)
        self.troubles.require_none_lately()

    def close_deleted(self) -> None:
        """Close the filters that another process has deleted or replaced, which frees their disk space."""
        for engine in list(self.opened.values()):
            try:
                engine.seen.state()
            except UnknownFilter:
                self._discard(engine)
            except UrlseenError:
                continue  # A request will name it.

    def names(self) -> list[str]:
        """Return the stored names, and those in use here that have vanished without being deleted."""
        names = set(self.store.names())
        for name in self.opened.keys() - names:
            try:
                self.use(name, Engine.check_health)
            except DataLost:
                names.add(name)
            except UnknownFilter:
                pass
        return sorted(names)

    def close(self) -> None:
        while self._upgrading:
            self._upgrading.popitem()[1].stop()
        while self.opened:
            self.opened.popitem()[1].close()
        self.store.close()

    def _discard(self, engine: Engine) -> None:
        if self.opened.get(engine.name) is engine:
            self.troubles.forget(engine.name)
            self.opened.pop(engine.name, None)
        engine.data.close()

    def _require_room(self, settings: Settings) -> None:
        names, total = self.store.names(), settings.new_manifest(time.time()).planned_bytes
        if len(names) >= self._caps.filters:
            raise FilterFull(
                f"this server keeps {self._caps.filters} filters at most; delete one, or raise --max-filters",
                code="too_many_filters",
            )
        for name in names:
            with contextlib.suppress(UnknownFilter, DataLost, Unavailable):
                total += self.use(name, lambda engine: engine.seen.state()[0].size_bytes)
        if total > self._caps.total_bytes:
            raise FilterFull(
                f"with this one the filters would take {total:,} bytes of the {self._caps.total_bytes:,} "
                "allowed; lower its capacity, delete another, or raise --max-total-size",
                code="filters_too_large",
            )
