"""One server process, from its first request to its last sync."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from aiohttp.http import HttpProcessingError

from urlseen.core.catalog import Catalog
from urlseen.core.dispatch.dispatcher import Dispatcher
from urlseen_service.http import upkeep
from urlseen_service.http.app import make_app
from urlseen_service.http.config import Config
from urlseen_service.http.peers import Peers
from urlseen_service.http.routing import Service

# Together under the ten seconds that Docker allows before it kills.
DRAIN_SECONDS = 6
_REPLY_SECONDS = 1
BACKLOG = 2048
_THREADS = 16
_READ_BUFFER_BYTES = 1024 * 1024


async def work(
    config: Config,
    catalog: Catalog,
    listener: socket.socket,
    does_upkeep: bool,
    on_ready: Callable[[], None],
    lifeline: int | None = None,
) -> None:
    """Serve until SIGTERM or SIGINT, or until the pipe `lifeline` closes; then drain and sync."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(threads := ThreadPoolExecutor(_THREADS, "store"))
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    if lifeline is not None:
        loop.add_reader(lifeline, stop.set)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)

    service, peers = Service(config, catalog, Dispatcher(catalog)), Peers()
    runner = web.AppRunner(
        make_app(service, peers),
        access_log=None,
        auto_decompress=False,
        read_bufsize=_READ_BUFFER_BYTES,
        shutdown_timeout=_REPLY_SECONDS,
    )
    await runner.setup()
    site = web.SockSite(runner, listener, backlog=BACKLOG)
    await site.start()
    assert runner.server
    chores = [asyncio.create_task(x) for x in (peers.close_stalled(runner.server), upkeep.keep_tidy(service))]
    if does_upkeep:
        chores.append(asyncio.create_task(upkeep.keep_synced(service)))
    if does_upkeep and config.snapshot_every:
        chores.append(asyncio.create_task(upkeep.keep_snapshots(service, config.snapshot_every)))
    gc.set_threshold(20_000)  # A step makes thousands of short-lived objects, and no cycles.
    gc.freeze()  # What is loaded stays, and full collections need not walk it.
    on_ready()

    await stop.wait()
    if lifeline is not None:
        loop.remove_reader(lifeline)
    service.dispatcher.stop()
    for chore in chores:
        chore.cancel()
    await site.stop()
    await peers.drain(DRAIN_SECONDS)
    await runner.cleanup()
    service.dispatcher.close()
    threads.shutdown(cancel_futures=True)
    catalog.close()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Keep a client's malformed HTTP, which gets its 400, out of the log."""
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError)
    )
