"""Carries out plans under asyncio."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from urlseen.api.client.protocol import Future, Join, Merger, Plan, Reply, Request, Server, Service, T

if TYPE_CHECKING:
    import aiohttp

# How long closing waits for a request whose callers have all been cancelled.
_GRACE_SECONDS = 1


class AsyncDriver:
    """Belongs to one event loop, from its first request until it is closed."""

    def __init__(self, service: Service) -> None:
        assert isinstance(service, Server)
        self._service = service
        self._session: aiohttp.ClientSession | None = None
        self._waiting: dict[Merger, list[tuple[Any, Future]]] = {}
        self._has_turn: dict[Merger, asyncio.Task[None]] = {}
        self._senders: dict[asyncio.Task[None], list[tuple[Any, Future]]] = {}

    async def run(self, plan: Plan[T], on_pause: Callable[[], None] | None = None) -> T:
        try:
            step = next(plan)
            while True:
                if isinstance(step, Join):
                    step = plan.send(await self.join(*step))
                elif isinstance(step, Request):
                    step = plan.send(await self._ask(step))
                else:
                    if on_pause:
                        on_pause()
                    await asyncio.sleep(step)
                    step = next(plan)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            plan.close()

    async def join(self, merger: Merger, call: object) -> Any:
        """Have a call sent with the others that arrive before the request under way is answered."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(merger, []).append((call, answer))
        if merger not in self._has_turn:
            self._start_sender(merger)
        try:
            return await answer
        except asyncio.CancelledError:
            if merger.undo and not answer.cancelled() and not answer.exception():
                undoing = asyncio.create_task(self.run(merger.undo(self._service, answer.result())))
                self._senders[undoing] = []
                undoing.add_done_callback(self._senders.pop)
            raise

    def _start_sender(self, merger: Merger) -> None:
        calls = self._waiting[merger]

        async def send() -> None:
            del self._waiting[merger]
            await self.run(merger.send(self._service, calls), end_turn)

        def end_turn() -> None:
            if self._has_turn.get(merger) is sender:
                del self._has_turn[merger]
                if merger in self._waiting:
                    self._start_sender(merger)

        def end(_: object) -> None:
            del self._senders[sender]
            if self._waiting.get(merger) is calls:  # The sender was cancelled before it began.
                for _, answer in self._waiting.pop(merger):
                    answer.cancel()
            end_turn()

        # A task runs after the callers that were just answered, so their next calls are in its group.
        sender = self._has_turn[merger] = asyncio.create_task(send())
        self._senders[sender] = calls
        sender.add_done_callback(end)

    async def close(self) -> None:
        while self._senders:
            senders = self._senders.copy()
            for sender in (await asyncio.wait(senders, timeout=_GRACE_SECONDS))[1]:
                if all(answer.done() for _, answer in senders[sender]):
                    sender.cancel()
        if self._session:
            await self._session.close()
            self._session = None

    async def _ask(self, request: Request) -> Reply | OSError:
        # Imported here, so that the blocking client starts without it.
        import aiohttp

        if self._session is None:
            # No limit, or long waits for claims could take every connection.
            self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        try:
            async with self._session.request(
                request.method,
                self._service.origin + request.target,
                headers=request.headers,
                data=aiohttp.BytesPayload(request.body),
                timeout=aiohttp.ClientTimeout(total=request.timeout_seconds),
                allow_redirects=False,
            ) as response:
                return Reply(response.status, await response.read())
        except aiohttp.ClientConnectorError as error:
            return error
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            return ConnectionResetError("the connection was closed")
        except OSError as error:
            return error
        except aiohttp.ClientError as error:
            return OSError(" ".join(str(error).split()))
