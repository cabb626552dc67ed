"""What the server does unasked: syncing, freeing what has expired, and snapshots on a schedule."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from urlseen import UnknownFilter, UrlseenError
from urlseen.engine import Engine
from urlseen.transfer import snapshots
from urlseen_service.routing import Service

log = logging.getLogger("urlseen")

SYNC_SECONDS = 10


async def take_snapshot(service: Service, name: str) -> snapshots.Snapshot:
    def work(engine: Engine) -> snapshots.Snapshot:
        return snapshots.save_in(
            service.config.snapshot_dir, name, engine.parts, service.config.snapshot_keep
        )

    async with service.snapshot_lock:
        return await asyncio.to_thread(service.catalog.use, name, work)


async def keep_synced(service: Service) -> None:
    async def maintain(name: str) -> None:
        await asyncio.to_thread(service.catalog.use, name, Engine.maintain)

    await _for_every_filter(service, SYNC_SECONDS, maintain)


async def keep_snapshots(service: Service, every_seconds: float) -> None:
    async def snapshot_if_due(name: str) -> None:
        # By the files, so that a server that restarts often neither skips nor floods.
        saved = snapshots.saved_in(service.config.snapshot_dir, name)
        if not any(0 <= time.time() - path.stat().st_mtime < every_seconds for path in saved):
            await take_snapshot(service, name)

    await _for_every_filter(service, min(every_seconds / 4, SYNC_SECONDS), snapshot_if_due)


async def _for_every_filter(service: Service, seconds: float, work: Callable[[str], Awaitable[None]]) -> None:
    reported: set[str] = set()
    while True:
        await asyncio.sleep(seconds)
        problems, names = set(), []
        try:
            names = await asyncio.to_thread(service.catalog.names)
        except (UrlseenError, OSError) as error:
            problems.add(str(error))
        for name in names:
            try:
                await work(name)
            except UnknownFilter:
                continue  # Deleted just now.
            except (UrlseenError, OSError) as error:
                problems.add(str(error))
            except Exception as error:  # Syncing must outlive any one fault.
                problems.add(f"upkeep of {name!r} failed: {error!r}")
        for problem in problems - reported:
            log.error("%s", problem)
        reported = problems
