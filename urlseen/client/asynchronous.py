"""Carries out plans under asyncio."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from urlseen.client.batches import Question, answer_together
from urlseen.client.protocol import Plan, Reply, Request, Service, T

if TYPE_CHECKING:
    import aiohttp


class AsyncDriver:
    """Belongs to one event loop, from its first request until it is closed."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._session: aiohttp.ClientSession | None = None
        self._waiting: dict[str, list[Question]] = {}
        self._senders: dict[str, asyncio.Task[None]] = {}

    async def run(self, plan: Plan[T]) -> T:
        with contextlib.closing(plan):
            try:
                step = next(plan)
                while True:
                    if isinstance(step, Request):
                        step = plan.send(await self._exchange(step))
                    else:
                        await asyncio.sleep(step)
                        step = next(plan)
            except StopIteration as end:
                result: T = end.value
                return result

    def ask(self, route: str, url: str) -> asyncio.Future[bool]:
        """Ask about one URL. Questions that arrive while a batch is under way form the next one."""
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(route, []).append((url, answer))
        if route not in self._senders or self._senders[route].done():
            self._senders[route] = asyncio.create_task(self._send_waiting(route))
        return answer

    async def _send_waiting(self, route: str) -> None:
        while questions := self._waiting.pop(route, None):
            await self.run(answer_together(self._service, route, questions))

    async def close(self) -> None:
        if self._senders:
            await asyncio.wait(self._senders.values())
            self._senders.clear()
        if self._session:
            await self._session.close()
            self._session = None

    async def _exchange(self, request: Request) -> Reply | OSError:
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
