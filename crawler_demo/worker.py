"""A worker process: claim, fetch, enqueue the links, and only then say done."""

import asyncio
import contextlib
import signal
import zlib
from collections import Counter
from multiprocessing.connection import Connection

import msgspec

from crawler_demo.fetcher import TEMPORARY_REDIRECTS, Fetched, Fetcher, FetchFailed
from crawler_demo.report import Visit
from crawler_demo.settings import Settings
from crawler_demo.urls import host_of, links_in, site_of
from urlseen import AsyncClient, Claim, InvalidInput, UrlseenError

MAX_REDIRECTS = 10
POLL_SECONDS = 0.1
RETRY_DELAY_SECONDS = 0.25
# A crawl waits this long for a server that is down.
OUTAGE_SECONDS = 600


def work(settings: Settings, number: int, supervisor: Connection) -> None:
    # Ctrl-C reaches every process; the supervisor alone acts on it, by closing its end of the pipe.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(asyncio.CancelledError, ConnectionError):
        asyncio.run(_work(settings, number, supervisor))


async def _work(settings: Settings, number: int, supervisor: Connection) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def stop() -> None:
        loop.remove_reader(supervisor.fileno())
        task.cancel()

    loop.add_reader(supervisor.fileno(), stop)
    client = AsyncClient(settings.server, settings.filter, token=settings.token, retry_seconds=OUTAGE_SECONDS)
    try:
        async with client, Fetcher(settings) as fetcher:
            await Worker(settings, number, client, fetcher, supervisor).run()
    except* UrlseenError as errors:
        supervisor.send(errors.exceptions[0])
    except* ConnectionError:
        pass  # The supervisor is gone.


class Worker:
    def __init__(
        self, settings: Settings, number: int, client: AsyncClient, fetcher: Fetcher, supervisor: Connection
    ) -> None:
        self._settings = settings
        self._number = number
        self._client = client
        self._fetcher = fetcher
        self._supervisor = supervisor
        self._sites = {site_of(url) for url in settings.start_urls}
        hosts = {prefix + host for host, _ in self._sites for prefix in ("", "www.")}
        self._free = Counter({host: self._share_of(host) for host in hosts})
        self._has_room = asyncio.Event()

    def _share_of(self, host: str) -> int:
        """Deal a host's connections out to the workers like cards, so that the limit holds without locks."""
        first = zlib.crc32(host.encode())
        return sum(
            (first + card) % self._settings.workers == self._number for card in range(self._settings.per_host)
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as visits:
            while True:
                self._has_room.clear()
                rooms = [room for room in self._free.values() if room > 0]
                answer = await self._client.queue.claim(
                    min(sum(rooms), 100) or 1,
                    lease_seconds=self._settings.lease_seconds,
                    max_per_host=min(rooms, default=1),
                    skip_hosts=[host for host, room in self._free.items() if room <= 0],
                )
                if not answer.unfinished:
                    return
                for claim in answer.claims:
                    self._free[host_of(claim.url)] -= 1
                    visits.create_task(self._handle(claim))
                if not answer.claims:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._has_room.wait(), POLL_SECONDS)

    async def _handle(self, claim: Claim) -> None:
        try:
            visit = await self._visit(claim)
        except FetchFailed as failure:
            await self._client.queue.release(
                [claim.id],
                error=str(failure),
                fail=not failure.may_pass,
                delay_seconds=RETRY_DELAY_SECONDS * 2 ** min(claim.attempt, 10),
            )
        else:
            if self._settings.output:
                # One write in append mode, so that the workers' lines do not mix.
                with self._settings.output.open("ab", buffering=0) as output:
                    output.write(msgspec.json.encode(visit) + b"\n")
            await self._client.queue.done([claim.id])
            self._supervisor.send(visit)
        self._free[host_of(claim.url)] += 1
        self._has_room.set()

    async def _visit(self, claim: Claim) -> Visit:
        if site_of(claim.url) not in self._sites:
            raise FetchFailed("not on a site that this crawl was started with", may_pass=False)
        # The payload of a redirect's target holds the URLs that led to it.
        chain = [*claim.payload, claim.url] if isinstance(claim.payload, list) else [claim.url]
        while fetched := await self._fetcher.fetch(chain[-1]):
            if fetched.html is not None:
                return await self._take_page(chain[-1], fetched.status, fetched.html)
            if fetched.redirect and site_of(fetched.redirect) not in self._sites:
                return Visit(chain[-1], fetched.status, redirect=fetched.redirect, leaves_site=True)
            if not await self._follows_now(chain, fetched):
                return Visit(chain[-1], fetched.status, redirect=fetched.redirect)
        return Visit(chain[-1], status=None)

    async def _follows_now(self, chain: list[str], fetched: Fetched) -> bool:
        """Deal with any redirect: add its target to `chain` to be fetched at once, or queue it."""
        target = fetched.redirect
        if target is None:
            return False
        if len(chain) > MAX_REDIRECTS:
            raise FetchFailed(f"more than {MAX_REDIRECTS} redirects", may_pass=False)
        # A cookie gate, or a page's own other spelling, is seen already and must be followed all the same.
        key, *earlier_keys = await self._client.explain([target, *chain])
        must_follow = fetched.status in TEMPORARY_REDIRECTS or key in earlier_keys
        if must_follow and host_of(target) == host_of(chain[-1]):
            chain.append(target)
            return True
        await self._client.enqueue([target], payloads=[chain], force=must_follow)
        return False

    async def _take_page(self, url: str, status: int, html: str) -> Visit:
        links = [link for link in links_in(html, url) if site_of(link) in self._sites]
        seen = await self._client.enqueue(links)
        visit = Visit(url, status, links=len(links), new_links=seen.count(False))
        visit.respellings = await self._respellings(links)
        # A page too large or too deep to compare is simply new.
        with contextlib.suppress(InvalidInput):
            if match := (await self._client.pages.seen(url, html=html)).match:
                visit.repeats, visit.similarity = match.id, match.similarity
        return visit

    async def _respellings(self, links: list[str]) -> dict[str, str]:
        """Return the keys of the links that are spelt otherwise than their keys, fragments aside."""
        spellings = list(dict.fromkeys(link.partition("#")[0] for link in links))
        keys = await self._client.explain(spellings)
        return {link: key for link, key in zip(spellings, keys, strict=True) if key and key != link}
