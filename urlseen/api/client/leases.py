"""Keeps the leases of claims alive for as long as this process holds them."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable

from urlseen.api.messages import UrlseenError

logger = logging.getLogger("urlseen.client")

# Two renewals in a row may fail before a lease runs out.
RENEWALS_PER_LEASE = 3


class Leases:
    """The claims that are held, and a thread that renews them.

    The asyncio client uses a thread too: a task would stop renewing whenever slow code blocks the loop.
    """

    def __init__(self, extend: Callable[[list[str], float], list[str]]) -> None:
        self._extend = extend
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process = os.getpid()
        self._lease_seconds: dict[str, float] = {}
        # When the claims of each lease length are next renewed, all together.
        self._due: dict[float, float] = {}
        self._changed = threading.Condition()
        self._is_renewing = False

    def _lock(self) -> threading.Condition:
        if self._process != os.getpid():
            # A forked child must neither renew nor release its parent's claims.
            self._start_afresh()
        return self._changed

    def __contains__(self, id: str) -> bool:
        with self._lock():
            return id in self._lease_seconds

    def hold(self, ids: list[str], lease_seconds: float) -> None:
        with self._lock():
            self._lease_seconds.update(dict.fromkeys(ids, lease_seconds))
            if ids and lease_seconds not in self._due:
                self._due[lease_seconds] = time.monotonic() + lease_seconds / RENEWALS_PER_LEASE
                self._changed.notify()
                if not self._is_renewing:
                    self._is_renewing = True
                    threading.Thread(target=self._renew, name="urlseen leases", daemon=True).start()

    def drop(self, ids: Iterable[str]) -> None:
        with self._lock():
            for id in ids:
                self._lease_seconds.pop(id, None)

    def drop_all(self) -> list[str]:
        with self._lock():
            ids = list(self._lease_seconds)
            self._lease_seconds.clear()
            self._due.clear()
            self._changed.notify()
            return ids

    def _renew(self) -> None:
        while renewal := self._wait_for_renewal():
            try:
                lost = self._extend(*renewal)
            except UrlseenError as error:
                logger.warning("Could not renew leases: %s", error)
                continue
            if lost := [id for id in lost if id in self]:
                logger.warning("The leases of %d claims ran out; they may be fetched twice.", len(lost))
                self.drop(lost)

    def _wait_for_renewal(self) -> tuple[list[str], float] | None:
        with self._changed:
            while self._due:
                length = min(self._due, key=self._due.__getitem__)
                now = time.monotonic()
                if now < self._due[length]:
                    self._changed.wait(self._due[length] - now)
                elif ids := [id for id, seconds in self._lease_seconds.items() if seconds == length]:
                    self._due[length] = now + length / RENEWALS_PER_LEASE
                    return ids, length
                else:
                    del self._due[length]
            self._is_renewing = False
            return None
