"""The requests that are being answered, and the connections whose peers have stopped sending or reading."""

import asyncio
import contextlib
import time

from aiohttp import web
from aiohttp.typedefs import Handler

from urlseen_service.http.failures import failure_response
from urlseen_service.http.room import FREE_BYTES, Room, busy

# Longer than load balancers keep a connection idle, so that it is they who close it.
IDLE_SECONDS = 100
UNREAD_SECONDS = 10
UNREAD_BYTES = 256 * 1024 * 1024
_LOOK_SECONDS = 1
_DRAIN_POLL_SECONDS = 0.01


class Peers:
    """aiohttp keeps silent connections and unread answers for ever, and stops reading bodies at shutdown."""

    def __init__(self) -> None:
        self.room = Room()
        self._answering: set[object] = set()
        self._answered: set[object] = set()  # since the last look
        self._sending: set[asyncio.Transport] = set()  # of large answers

    def watched(self, handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            self._answering.add(connection := request.protocol)
            try:
                response = await handler(request)
            finally:
                self._answering.discard(connection)
                self._answered.add(connection)
                self.room.leave(request)
            if isinstance(response, web.Response) and len(response.body or b"") > FREE_BYTES:  # type: ignore[arg-type]
                return self._admit(request, response)
            return response

        return handle

    async def close_stalled(self, server: web.Server) -> None:
        states: dict[object, tuple[int, float]] = {}  # the bytes that each has left to read, and since when
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            active, self._answered = self._answered | self._answering, set()
            before, states, now = states, {}, time.monotonic()
            for connection in server.connections:
                if not (transport := connection.transport):
                    continue
                unread, since = before.get(connection, (-1, now))
                if connection in active or unread != transport.get_write_buffer_size():
                    unread, since = transport.get_write_buffer_size(), now
                states[connection] = unread, since
                if now - since > (UNREAD_SECONDS if unread else IDLE_SECONDS):
                    transport.abort()
            self._unread_bytes()

    async def drain(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.sleep(_DRAIN_POLL_SECONDS)  # A request just accepted has no handler yet.
                while self._answering:
                    await asyncio.sleep(_DRAIN_POLL_SECONDS)

    def _admit(self, request: web.Request, response: web.Response) -> web.Response:
        """Only an answer that has changed nothing can be taken back."""
        if request.method == "GET" and self._unread_bytes() > UNREAD_BYTES:
            return failure_response(busy())
        if request.transport:
            self._sending.add(request.transport)
        return response

    def _unread_bytes(self) -> int:
        sizes = {x: x.get_write_buffer_size() for x in self._sending if not x.is_closing()}
        self._sending = {transport for transport, size in sizes.items() if size}
        return sum(sizes.values())
