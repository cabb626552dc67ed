"""What the server does unasked: syncing, freeing what has expired, and snapshots on a schedule."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from urlseen import Unavailable, UrlseenError
from urlseen.core.engine import Engine
from urlseen.core.transfer import snapshots
from urlseen_service.http import metrics
from urlseen_service.http.routing import Service

SYNC_SECONDS = 10


async def take_snapshot(service: Service, name: str) -> snapshots.Snapshot:
    def work(engine: Engine) -> snapshots.Snapshot:
        return snapshots.save_in(service.config.snapshot_dir, name, engine.data, service.config.snapshot_keep)

    async with service.snapshot_lock:
        return await asyncio.to_thread(service.catalog.use, name, work)


async def keep_synced(service: Service) -> None:
    async def maintain(name: str) -> None:
        await asyncio.to_thread(service.catalog.use, name, Engine.maintain)

    await _for_every_filter(service, SYNC_SECONDS, maintain)


async def keep_tidy(service: Service) -> None:
    """Free what this worker still holds of deleted filters."""
    while True:
        await asyncio.sleep(SYNC_SECONDS)
        await asyncio.to_thread(service.catalog.close_deleted)
        service.dispatcher.tidy()
        metrics.forget_all_but(service.catalog.opened)


async def keep_snapshots(service: Service, every_seconds: float) -> None:
    async def snapshot_if_due(name: str) -> None:
        # By the files, so that a server that restarts often neither skips nor floods.
        saved = snapshots.saved_in(service.config.snapshot_dir, name)
        if not any(0 <= time.time() - path.stat().st_mtime < every_seconds for path in saved):
            await take_snapshot(service, name)

    await _for_every_filter(service, min(every_seconds / 4, SYNC_SECONDS), snapshot_if_due)


async def _for_every_filter(service: Service, seconds: float, work: Callable[[str], Awaitable[None]]) -> None:
    troubles = service.catalog.troubles
    while True:
        await asyncio.sleep(seconds)
        names = []
        try:
            names = await asyncio.to_thread(service.catalog.names)
        except (UrlseenError, OSError) as error:
            troubles.note("", error if isinstance(error, UrlseenError) else Unavailable(str(error)))
        for name in names:
            try:
                await work(name)
            except UrlseenError:
                continue  # The catalog has logged it.
            except Exception as error:  # Syncing must outlive any one fault.
                troubles.note(name, Unavailable(f"upkeep failed: {error!r}", "upkeep_failed"))
