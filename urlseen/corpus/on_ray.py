"""Running tasks on a Ray cluster. Ray runs a task again if its worker or its node is lost."""

import contextlib
import importlib.metadata
import itertools
import logging
import os
import socket
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from urlseen import interrupts
from urlseen.corpus.runners import Advance, Runner, Task, outcome_of
from urlseen_bloom.errors import Conflict, InvalidInput, Unavailable

# Waiting tasks are what makes a cluster grow.
_MAX_SUBMITTED = 1000
_RETRIES = 5
_CONNECT_SECONDS = 10
_CANCEL_SECONDS = 5
# Tasks pass their data in files, and Ray would reserve 30% of the memory.
_OBJECT_STORE_BYTES = 256 * 1024 * 1024
_ON_THIS_MACHINE_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


class _Cluster:
    def __init__(self, ray: Any, workers: int | None) -> None:
        self._ray, self._limit = ray, workers or _MAX_SUBMITTED
        self._perform = ray.remote(max_retries=_RETRIES)(_perform)
        self._submitted: dict[Any, int] = {}
        self.width = workers or max(int(ray.cluster_resources().get("CPU", 0)), 1)

    def run(self, tasks: Sequence[Task], advance: Advance) -> Iterator[tuple[int, bytes]]:
        waiting, version = enumerate(tasks), _version()
        while True:
            with interrupts.deferred():
                for index, task in itertools.islice(waiting, self._limit - len(self._submitted)):
                    self._submitted[self._perform.remote(task, version)] = index
            if not self._submitted:
                return
            try:
                (ready,), _ = self._ray.wait(list(self._submitted))
                outcome = self._ray.get(ready)
            except self._ray.exceptions.RayError as error:
                raise Unavailable(
                    f"Ray could not run a task ({_last_line(error)}). Each node needs urlseen {version}."
                ) from None
            if isinstance(outcome, Exception):
                raise outcome
            yield self._submitted.pop(ready), outcome

    def cancel(self) -> None:
        """End the tasks, so that none writes after the clean-up."""
        if left := list(self._submitted):
            for task in left:
                self._ray.cancel(task, force=True)
            self._ray.wait(left, num_returns=len(left), timeout=_CANCEL_SECONDS, fetch_local=False)


@contextlib.contextmanager
def cluster(address: str, workers: int | None) -> Iterator[Runner]:
    if address == "local":
        # Ray reads these when it is imported.
        os.environ.update(_ON_THIS_MACHINE_ONLY)
    elif address != "auto":
        _check_reachable(address)
    try:
        import ray
    except ImportError:
        raise InvalidInput("--ray needs Ray: install urlseen with the extra [ray].") from None
    with contextlib.ExitStack() as stack:
        # Half started, Ray would leave processes behind. This also puts back our handler of SIGTERM.
        with interrupts.deferred():
            try:
                if address == "local":
                    _start(ray, workers, stack)
                else:
                    stack.callback(ray.shutdown)
                    ray.init(address, **_QUIET)
            except Exception as error:  # Ray has no one kind for these.
                raise Unavailable(f"Ray at {address} cannot be used: {error}") from None
        runner = _Cluster(ray, workers)
        stack.callback(runner.cancel)
        yield runner


def _start(ray: Any, workers: int | None, stack: contextlib.ExitStack) -> None:
    # Ray's sockets go here, and their paths must be short.
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
    stack.callback(_stop, ray, folder)
    # With the dashboard and usage statistics both off, Ray still starts their process, which asks the
    # metadata addresses of three clouds where it is. No setting prevents that, and no task needs it.
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init(
            "local",
            num_cpus=workers,
            num_gpus=0,
            # Looking for these can ask a metadata address too.
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=folder,
            **_QUIET,
        )


def _stop(ray: Any, folder: str) -> None:
    import psutil  # Ray brings it.

    started = psutil.Process().children(recursive=True)
    ray.shutdown()
    # Agents that were still starting would wait a minute for their node. If Ctrl-C has ended that already,
    # they are no longer our children, and are known by the folder that only they were given.
    for process in psutil.process_iter(["cmdline"]):
        if any(f"{folder}/session_" in word for word in process.info["cmdline"] or ()):
            started.append(process)
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.kill()


def _check_reachable(address: str) -> None:
    """Ray would keep trying for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
    except ValueError:
        raise InvalidInput(f"--ray takes HOST:PORT, `auto` or `local`, not {address!r}.") from None
    try:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise Unavailable(f"Ray at {address} cannot be reached: {error.strerror or error}.") from None


def _perform(task: Task, version: str) -> bytes | Exception:
    if version != (ours := _version()):
        return Conflict(f"The node {socket.gethostname()} has urlseen {ours}: install {version} on each.")
    return outcome_of(task)


def _version() -> str:
    return importlib.metadata.version("urlseen")


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]
