"""How a crawler's fetches went. Crawlee tells a request manager nothing of that, so this listens in."""

import gc
import weakref
from typing import Any, NamedTuple

from crawlee import Request
from crawlee.crawlers import BasicCrawler

from urlseen.api import host_errors


class Fetch(NamedTuple):
    status: int | None = None
    error: Exception | None = None

    @property
    def is_host_error(self) -> bool:
        return self.status in host_errors.STATUSES if self.status else host_errors.is_host_error(self.error)

    @property
    def cause(self) -> str | None:
        if self.status and self.status >= 400:
            return f"HTTP status {self.status}"
        return f"{type(self.error).__name__}: {self.error}" if self.error else None


class Fetches:
    def __init__(self) -> None:
        self._by_key: dict[str, Fetch] = {}
        self._watched: weakref.WeakSet[Any] = weakref.WeakSet()

    def watch_crawlers_of(self, manager: object) -> None:
        """A crawler does not introduce itself to its manager either."""
        for crawler in gc.get_objects():
            if (
                issubclass(type(crawler), BasicCrawler)
                and getattr(crawler, "_request_manager", None) is manager
            ):
                self._watch(crawler)

    def take(self, request: Request) -> Fetch:
        return self._by_key.pop(request.unique_key, Fetch())

    def _watch(self, crawler: Any) -> None:
        handle_error: Any = getattr(crawler, "_handle_request_retries", None)

        async def note_status(context: Any) -> None:
            response = getattr(context, "http_response", None) or getattr(context, "response", None)
            status = getattr(response, "status_code", None) or getattr(response, "status", None)
            self._by_key[context.request.unique_key] = Fetch(status)

        async def note_error(context: Any, error: Exception) -> None:
            self._by_key[context.request.unique_key] = self.take(context.request)._replace(error=error)
            await handle_error(context, error)

        if crawler not in self._watched:
            self._watched.add(crawler)
            if hasattr(crawler, "post_navigation_hook"):
                crawler.post_navigation_hook(note_status)
            if handle_error:
                crawler._handle_request_retries = note_error
