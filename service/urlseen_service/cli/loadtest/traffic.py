"""Sending URLs in batches over several connections, and timing the requests."""

import itertools
import math
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from urlseen import UrlseenError

# URLs are made between rounds, off the clock. A round is long enough to keep every connection busy.
_ROUND_URLS = 200_000

Route = Callable[[list[str]], list[bool | None]]


class Speed(msgspec.Struct, frozen=True):
    urls: int
    requests: int
    urls_per_second: float
    p50_ms: float
    p90_ms: float
    p99_ms: float
    max_ms: float


class Traffic:
    """The requests to one route. Each connection sends its next batch when its last is answered."""

    def __init__(self, route: Route, batch: int, connections: int, advance: Callable[[int], object]) -> None:
        self._route, self._batch, self._connections, self._advance = route, batch, connections, advance
        self._latencies = array("d")
        self._urls = 0
        self._seconds = 0.0

    def send(self, urls: Iterable[str]) -> Iterator[tuple[list[str], list[bool | None]]]:
        """Yield each batch with its answers, in order."""
        remaining = iter(urls)
        batches = iter(lambda: list(itertools.islice(remaining, self._batch)), [])
        round_size = max(_ROUND_URLS // self._batch, 2 * self._connections)
        with ThreadPoolExecutor(self._connections) as pool:
            while round_ := list(itertools.islice(batches, round_size)):
                start = time.perf_counter()
                answered = []
                for answers in pool.map(self._request, round_):
                    answered.append(answers)
                    self._advance(len(answers))
                self._seconds += time.perf_counter() - start
                self._urls += sum(map(len, round_))
                yield from zip(round_, answered, strict=True)

    def _request(self, batch: list[str]) -> list[bool | None]:
        start = time.perf_counter()
        answers = self._route(batch)
        self._latencies.append(time.perf_counter() - start)
        if len(answers) != len(batch) or None in answers:
            raise UrlseenError("the server left valid URLs unanswered; check that it is the same version")
        return answers

    def speed(self) -> Speed:
        ordered = sorted(self._latencies)
        percentiles = [1000 * ordered[math.ceil(len(ordered) * rank / 100) - 1] for rank in (50, 90, 99, 100)]
        return Speed(self._urls, len(ordered), self._urls / self._seconds, *percentiles)
