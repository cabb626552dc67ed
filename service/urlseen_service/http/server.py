"""Starting the server: its socket, its store, and its workers."""

import contextlib
import logging
import multiprocessing
import multiprocessing.connection
import os
import resource
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess

from urlseen import DataLost, InvalidInput, Unavailable, UrlseenError
from urlseen.core.catalog import Catalog
from urlseen.core.engine import Engine
from urlseen.core.settings import Settings
from urlseen.stores import DEFAULT_NAME, locate
from urlseen_bloom import kernel
from urlseen_service.http.access import is_loopback
from urlseen_service.http.config import Config

log = logging.getLogger("urlseen")

LOCK_PATIENCE_SECONDS = 5


def serve(config: Config) -> None:
    _check(config)
    with contextlib.suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # The port first, so that a server that cannot start leaves the store alone.
    with _listen(config) as listener:
        catalog = _catalog(config)
        start_line = _open_default_filter(config, catalog, listener)
        if config.workers == 1:
            _work(config, catalog, listener, True, lambda: log.info("%s", start_line))
            return
        catalog.close()  # Each worker opens its own.
        with tempfile.TemporaryDirectory(prefix="urlseen-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            _supervise(config, listener, start_line)


def _check(config: Config) -> None:
    token, worker_token = ((x or "").strip() for x in (config.token, config.worker_token))
    if (config.token and not token) or (config.worker_token and not worker_token):
        raise InvalidInput("a token is blank; give it some characters, or leave it out")
    if worker_token and token in ("", worker_token):
        raise InvalidInput("--worker-token limits nobody unless --token is set too, to another secret")
    if not (is_loopback(config.host) or config.token or config.no_token):
        raise InvalidInput(
            f"anyone who can reach {config.host or 'this machine'} could read and change the filters; "
            "set --token (or URLSEEN_TOKEN), or pass --no-token on a network that you trust"
        )
    if config.store == "memory" and config.workers > 1:
        raise InvalidInput(
            "workers cannot share --store memory; use one worker, or a folder (on /dev/shm, say)"
        )


def _listen(config: Config) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0].lower()
        raise Unavailable(
            f"cannot listen on {config.host} port {config.port}: {reason}; choose another --port or --host"
        ) from error


def _catalog(config: Config) -> Catalog:
    defaults = Settings().with_options(config.settings)
    store, name = locate(config.store, patience=LOCK_PATIENCE_SECONDS)
    if name != DEFAULT_NAME:
        raise InvalidInput(
            f"serve takes a folder: give the one that holds {name}.bloom, and ask for ?filter={name}"
        )
    return Catalog(store, defaults, config.caps)


def _open_default_filter(config: Config, catalog: Catalog, listener: socket.socket) -> str:
    """Create or check the default filter, and return the start line."""
    is_new = DEFAULT_NAME not in catalog.store.names()
    engine = Engine.open(catalog.store, DEFAULT_NAME, config.settings, create=True, upgrades=False)
    count, port = sum(engine.seen.state()[1].values()), listener.getsockname()[1]
    if not engine.data.old_queue():
        engine.stats()  # This refuses a damaged file.
    for warning in catalog.store.warnings():
        log.warning("%s", warning)
    try:
        engine.check_health()
    except DataLost as error:
        catalog.troubles.note(DEFAULT_NAME, error)  # Serve all the same: the way on is a request.
    catalog.take(engine)
    host = f"[{config.host}]" if ":" in config.host else config.host
    return (
        f"serving http://{host}:{port} store={engine.store} kernel={kernel.NAME} workers={config.workers} "
        f"urls={count}{' (new filter)' if is_new else ''}"
    )


def _work(
    config: Config,
    catalog: Catalog,
    listener: socket.socket,
    does_upkeep: bool,
    on_ready: Callable[[], None],
    lifeline: int | None = None,
) -> None:
    # Only now: prometheus-client decides on import whether its counters are shared between processes.
    import uvloop

    from urlseen_service.http.worker import work

    uvloop.run(work(config, catalog, listener, does_upkeep, on_ready, lifeline))


def _supervise(config: Config, listener: socket.socket, start_line: str) -> None:
    """Keep the workers running until told to stop. They stop by themselves if this process is killed."""
    lifeline, our_end = os.pipe()
    context = multiprocessing.get_context("fork")

    def child(number: int) -> None:
        os.close(our_end)
        catalog = _catalog(config)
        with contextlib.suppress(UrlseenError):
            catalog.get(DEFAULT_NAME)  # So that this worker, too, notices if it is lost.
        _work(config, catalog, listener, number == 0, lambda: None, lifeline)

    def start(number: int) -> BaseProcess:
        process = context.Process(target=child, args=(number,))
        process.start()
        return process

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit())
    workers: list[BaseProcess] = []
    try:
        workers += map(start, range(config.workers))
        log.info("%s", start_line)
        while True:
            multiprocessing.connection.wait([worker.sentinel for worker in workers])
            time.sleep(0.5)  # A worker that cannot start must not be restarted in a tight loop.
            for index, worker in enumerate(workers):
                if worker.exitcode is not None:
                    log.error("a worker ended with status %d; starting another", worker.exitcode)
                    workers[index] = start(index)
    finally:
        listener.close()
        os.close(our_end)
        for worker in workers:
            worker.join()
