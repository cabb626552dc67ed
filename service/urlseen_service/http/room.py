"""The bound on the memory that large request bodies take in one worker.

Arriving and being worked on are counted apart, so that a slow sender never holds up the work.
"""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from urlseen import Unavailable

FREE_BYTES = 256 * 1024
"""A body up to this size is not counted, so it never waits and is never turned away."""
RECEIVED_BYTES = 256 * 1024 * 1024
WORKING_BYTES = 16 * 1024 * 1024
# Decoding multiplies a body's size only until it meets the limit on values, so a larger one counts as this.
_LARGEST_SHARE_BYTES = WORKING_BYTES // 2
WAIT_SECONDS = 20


@dataclass
class _Share:
    received: int = 0
    working: int = 0


_SHARE = web.RequestKey("share", _Share)


class Room:
    def __init__(self) -> None:
        self._taken = _Share()
        self._freed = asyncio.Event()
        self._door = asyncio.Lock()
        self.inflating = asyncio.Lock()
        """A body's size is not known until it is inflated, so one is inflated at a time."""

    def receive(self, request: web.Request, size: int) -> None:
        """Count a body as this large from now on, or turn it away."""
        if size > FREE_BYTES:
            share = request.setdefault(_SHARE, _Share())
            if self._taken.received + size - share.received > RECEIVED_BYTES:
                raise busy()
            self._taken.received += size - share.received
            share.received = size

    async def admit(self, request: web.Request) -> None:
        """Wait, in order of arrival, until a whole body may be worked on."""
        if not (share := request.get(_SHARE)):
            return
        size = min(share.received, _LARGEST_SHARE_BYTES)
        try:
            async with asyncio.timeout(WAIT_SECONDS), self._door:
                while self._taken.working + size > WORKING_BYTES:
                    self._freed.clear()
                    await self._freed.wait()
                self._taken.working += size
                share.working = size
        except TimeoutError:
            raise busy() from None

    def leave(self, request: web.Request) -> None:
        if self._taken.received and (share := request.get(_SHARE)):
            del request[_SHARE]
            self._taken.received -= share.received
            self._taken.working -= share.working
            self._freed.set()


ROOM = web.AppKey("room", Room)


def busy() -> Unavailable:
    return Unavailable(
        "the server is busy with other large bodies; try again, or use smaller batches", "busy"
    )
