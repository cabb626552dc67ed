"""A large batch, worked through in slices with other callers in between.

A thread would not do: the URL rules hold the GIL, and recording the filter's lock, for the whole batch.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from msgspec import UNSET, Raw
from msgspec.structs import replace

from urlseen.api.messages import ItemError, Seen, Urls
from urlseen.core.recording import seen_in_json, size_of

Request = TypeVar("Request", bound=Urls)

_SLICE_BYTES = 64 * 1024
_SLICE_ITEMS = 1000
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.1
_COMPANY_SECONDS = 0.05


class Slicer:
    """Leaves two thirds of the time to small requests, if any come. Each needs several turns of the loop."""

    def __init__(self) -> None:
        self._company_until = 0.0

    def note_company(self) -> None:
        self._company_until = time.monotonic() + _COMPANY_SECONDS

    async def run(
        self, request: Request, size_bytes: int, ask: Callable[[Request, int], Awaitable[Seen]]
    ) -> Seen:
        """Join the answers about each slice. `ask` is also told how many valid items came before it."""
        pieces: list[bytes] = []
        errors: list[ItemError] = []
        start, pause = 0, _SHORTEST_PAUSE
        for part in _slices(request, size_bytes):
            await asyncio.sleep(pause if time.monotonic() < self._company_until else 0)
            began = time.monotonic()
            answer = await ask(part, start - len(errors))
            pause = min(max(2 * (time.monotonic() - began), _SHORTEST_PAUSE), _LONGEST_PAUSE)
            errors += [replace(error, index=start + error.index) for error in answer.errors or ()]
            pieces.append(seen_in_json(answer)[1:-1])
            start += size_of(part)
        seen: Any = Raw(b"[%b]" % b",".join(pieces))
        return Seen(seen, errors or UNSET)


def _slices(request: Request, size_bytes: int) -> Iterator[Request]:
    field = "keys" if request.urls is None else "urls"
    items = getattr(request, field)
    step = min(max(len(items) * _SLICE_BYTES // size_bytes, 1), _SLICE_ITEMS)
    return (replace(request, **{field: items[start : start + step]}) for start in range(0, len(items), step))
