import contextlib
import os
import shutil
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.processes import Server
from tests.support.redis_servers import Cluster, Redis

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

# `make test` installs Redis here when the machine has none.
os.environ["PATH"] += os.pathsep + str(Path(__file__).parent.parent / ".tools/bin")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def needs_redis():
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server on the PATH: `apt install redis-server` or `brew install redis`")


@pytest.fixture(scope="session")
def redis_server(needs_redis):
    """One Redis for all tests: keep to your own key prefix, and start another to break it."""
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def redis_cluster(needs_redis):
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def new_store(request, tmp_path):
    """Return a function that gives the address of an empty store of a kind."""

    def address(kind):
        unique = uuid.uuid4().hex[:12]
        if kind in ("redis", "cluster"):
            server = request.getfixturevalue("redis_server" if kind == "redis" else "redis_cluster")
            return f"{server.url}?prefix={unique}"
        return "memory" if kind == "memory" else str(tmp_path / unique)

    return address


@pytest.fixture(params=["memory", "folder", "redis", "cluster"])
def store(request, new_store):
    """The address of an empty store, once for each kind."""
    return new_store(request.param)


@pytest.fixture
def serve():
    """Return a function that starts `urlseen serve` with the given flags until the test ends."""
    with contextlib.ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(Server(*flags, **options))
