"""The two clients of a server."""

from typing import Self

from urlseen.api.client.asynchronous import AsyncDriver
from urlseen.api.client.blocking import BlockingDriver
from urlseen.api.client.operation import Driver
from urlseen.api.client.operations import Operations
from urlseen.api.client.protocol import Server
from urlseen.api.client.similar import Pages, Records

DEFAULT_SERVER = "http://127.0.0.1:8080"


class _Client(Operations[Driver]):
    _driver_class: type[Driver]

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        filter: str = "default",
        *,
        token: str | None = None,
        timeout_seconds: float = 30,
        retry_seconds: float = 60,
    ) -> None:
        """Use the filter named `filter` on `server`. Nothing is sent until the first call.

        A request may take `timeout_seconds`. While the server is unavailable a call tries again, and
        raises `Unavailable` after `retry_seconds`.
        """
        service = Server(server, filter, token, timeout_seconds, retry_seconds)
        super().__init__(service, self._driver_class(service))
        self.pages: Pages[Driver] = Pages(service, self._driver)
        self.records: Records[Driver] = Records(service, self._driver)


class Client(_Client[BlockingDriver]):
    """A blocking client of one filter. Threads may share it, and it survives a fork."""

    _driver_class = BlockingDriver

    def __contains__(self, url: str) -> bool:
        return self.check(url)

    def close(self) -> None:
        """Release the claims that are still held, and close the connections."""
        self._driver.run(self._release_held())
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(_Client[AsyncDriver]):
    """An asyncio client of one filter."""

    _driver_class = AsyncDriver

    async def close(self) -> None:
        """Release the claims that are still held, and close the connections."""
        await self._driver.run(self._release_held())
        await self._driver.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
