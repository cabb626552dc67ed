"""How fast each host is crawled. The queue keeps to it, for all workers together."""

from urlseen import AsyncClient, Client

MAX_DELAY_SECONDS = 60


def start_slowly(client: Client) -> None:
    """Allow each host one fetch at a time, until its robots.txt has been read."""
    client.hosts.set("*", max_claims=1, suggested=True)


class Pace:
    """Only suggests settings, so that those of an operator win."""

    def __init__(self, client: AsyncClient, per_host: int) -> None:
        self._hosts = client.hosts
        self._per_host = per_host

    async def adopt(self, host: str, crawl_delay: float | None) -> None:
        delay = min(crawl_delay, MAX_DELAY_SECONDS) if crawl_delay and crawl_delay > 0 else None
        settings = await self._hosts.set(host, delay_seconds=delay, suggested=True)
        await self._hosts.set(
            host, max_claims=1 if settings.delay_seconds else self._per_host, suggested=True
        )

    async def has_delay(self, host: str) -> bool:
        return (await self._hosts.get(host)).delay_seconds > 0
