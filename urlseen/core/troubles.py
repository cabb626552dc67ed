"""Failures of a store that an operator must hear of: logged once, and remembered for the readiness check."""

import logging
import time

from urlseen.api.messages import DataLost, FilterFull, Unavailable, UrlseenError

log = logging.getLogger("urlseen")

_UNREADY = ("disk_full", "store_full", "locked", DataLost.code)
# Only a request may show whether these are over, and a server that is not ready gets none.
_UNREADY_SECONDS = 10
_OVER_SECONDS = 300


class Troubles:
    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], tuple[float, UrlseenError]] = {}

    def note(self, name: str, error: UrlseenError) -> None:
        if isinstance(error, DataLost | Unavailable | FilterFull) and error.code != "upgrading":
            now, earlier = time.monotonic(), self._latest.get((name, error.code))
            self._latest[name, error.code] = now, type(error)(str(error), error.code)  # Without its frames.
            if not earlier or now - earlier[0] > _OVER_SECONDS:
                log.error("%s", f"filter {name!r}: {error}" if name else error)

    def forget(self, name: str) -> None:
        self._latest = {key: value for key, value in self._latest.copy().items() if key[0] != name}

    def lost(self) -> set[str]:
        """Return the filters that have answered that data is lost."""
        return {name for name, code in self._latest.copy() if name and code == DataLost.code}

    def require_none_lately(self) -> None:
        for (_, code), (when, error) in self._latest.copy().items():
            if code in _UNREADY and time.monotonic() - when < _UNREADY_SECONDS:
                raise Unavailable(str(error), code)
