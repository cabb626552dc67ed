"""Requests about one URL each. Those that arrive in one turn of the loop are recorded as one batch."""

import asyncio
from collections.abc import Callable, Sequence

Answers = Sequence[bool | None]


class Singles:
    """`record` says whether each URL was seen, or None where its caller must take the general way."""

    def __init__(self, record: Callable[[list[str]], Answers]) -> None:
        self._record = record
        self._loop = asyncio.get_running_loop()
        self._urls: list[str] = []
        self._answers: list[asyncio.Future[bool | None]] = []

    def submit(self, url: str) -> asyncio.Future[bool | None]:
        if not self._urls:
            self._loop.call_soon(self._flush)
        self._urls.append(url)
        self._answers.append(answer := self._loop.create_future())
        return answer

    def _flush(self) -> None:
        urls, answers, self._urls, self._answers = self._urls, self._answers, [], []
        seen: Answers = [None] * len(urls)
        try:
            seen = self._record(urls)
        finally:
            for answer, was_seen in zip(answers, seen, strict=True):
                if not answer.done():
                    answer.set_result(was_seen)
