"""A worker process: claim, fetch, enqueue the links, and only then say done."""

import asyncio
import contextlib
import math
import signal
from multiprocessing.connection import Connection

import msgspec

from crawler_demo.fetcher import TEMPORARY_REDIRECTS, Fetched, Fetcher, FetchFailed
from crawler_demo.pace import Pace
from crawler_demo.report import Visit
from crawler_demo.settings import Settings
from crawler_demo.urls import host_of, links_in, site_of
from urlseen import AsyncClient, Claim, InvalidInput, UrlseenError

MAX_REDIRECTS = 10
MAX_FETCHES = 100
MAX_OUTCOME_CHARACTERS = 200
RETRY_DELAY_SECONDS = 0.25
# A crawl waits this long for a server that is down.
OUTAGE_SECONDS = 600


def work(settings: Settings, supervisor: Connection) -> None:
    # Ctrl-C reaches every process; the supervisor alone acts on it, by closing its end of the pipe.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(asyncio.CancelledError, ConnectionError):
        asyncio.run(_work(settings, supervisor))


async def _work(settings: Settings, supervisor: Connection) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def stop() -> None:
        loop.remove_reader(supervisor.fileno())
        task.cancel()

    loop.add_reader(supervisor.fileno(), stop)
    client = AsyncClient(settings.server, settings.filter, token=settings.token, retry_seconds=OUTAGE_SECONDS)
    try:
        pace = Pace(client, settings.per_host)
        async with client, Fetcher(settings, pace) as fetcher:
            await Worker(settings, client, fetcher, pace, supervisor).run()
    except* UrlseenError as errors:
        supervisor.send(errors.exceptions[0])
    except* ConnectionError:
        pass  # The supervisor is gone.


class Worker:
    def __init__(
        self, settings: Settings, client: AsyncClient, fetcher: Fetcher, pace: Pace, supervisor: Connection
    ) -> None:
        self._settings = settings
        self._client = client
        self._fetcher = fetcher
        self._pace = pace
        self._supervisor = supervisor
        self._sites = {site_of(url) for url in settings.start_urls}

    async def run(self) -> None:
        share = math.ceil(self._settings.per_host * len(self._sites) / self._settings.workers)
        async with asyncio.TaskGroup() as loops:
            for _ in range(min(share, MAX_FETCHES)):
                loops.create_task(self._loop())

    async def _loop(self) -> None:
        async with self._client.claims(lease_seconds=self._settings.lease_seconds) as claims:
            async for claim in claims:
                await self._handle(claim)

    async def _handle(self, claim: Claim) -> None:
        try:
            visit = await self._visit(claim)
        except FetchFailed as failure:
            await self._client.queue.release(
                [claim.id],
                error=str(failure),
                fail=not failure.may_pass,
                delay_seconds=RETRY_DELAY_SECONDS * 2 ** min(claim.attempt, 10),
                host_delay_seconds=failure.pause_seconds,
                host_error=failure.host_error,
            )
        else:
            if self._settings.output:
                # One write in append mode, so that the workers' lines do not mix.
                with self._settings.output.open("ab", buffering=0) as output:
                    output.write(msgspec.json.encode(visit) + b"\n")
            outcome = f"{visit.status} {visit.redirect or ''}" if visit.status else "Forbidden by robots.txt"
            await self._client.queue.done([claim.id], outcome=outcome.strip()[:MAX_OUTCOME_CHARACTERS])
            self._supervisor.send(visit)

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
        host = host_of(target)
        # Any other fetch waits for its host's turn on the queue.
        if must_follow and host == host_of(chain[-1]) and not await self._pace.has_delay(host):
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
