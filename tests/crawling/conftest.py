import contextlib
import uuid

import pytest

from tests.support.clients import result
from tests.support.crawls import Crawl
from tests.support.processes import Server
from tests.support.proxy import Proxy
from tests.support.sites import Site
from urlseen import AsyncClient, Client


@pytest.fixture(scope="session")
def server():
    """One server for all tests that do not break it. Each keeps to its own filter."""
    with Server("--store", "memory", "--capacity", 10_000) as server:
        yield server


@pytest.fixture
def name(server):
    name = uuid.uuid4().hex[:12]
    yield name
    for filter in server.get("/filters")["filters"]:
        if filter["name"].startswith(name):
            server.request("DELETE", f"/filters/{filter['name']}")


@pytest.fixture
def client(server, name):
    with Client(server.url, name) as client:
        yield client


@pytest.fixture(params=[Client, AsyncClient])
async def connect(request, server, name):
    """Return a function that makes a client, once of each kind. `await result(…)` suits both."""
    server.call("PUT", f"/filters/{name}", {"removable": True})
    clients = []

    def connect(address=server.url, filter=name, **options):
        clients.append(request.param(address, filter, **options))
        return clients[-1]

    yield connect
    for client in clients:
        await result(client.close())


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def host():
    """Return a function that serves pages until the test ends."""
    with contextlib.ExitStack() as sites:
        yield lambda pages: sites.enter_context(Site(pages))


@pytest.fixture
def start_scrapy(server, name, tmp_path):
    """Return a function that starts a spider on a site, with this test's filter."""
    with contextlib.ExitStack() as crawls:

        def start(site, spider="follow", **options):
            options = {"URLSEEN_SERVER": server.url, "URLSEEN_FILTER": name, **options}
            crawl = Crawl(tmp_path, spider, site=site.url, **options)
            crawls.callback(crawl.kill)
            return crawl

        yield start
