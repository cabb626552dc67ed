"""Waits and slices. The polling is made so slow that only the right signal can end a wait."""

import asyncio

import pytest

from tests.support.urls import urls
from urlseen.api import waiting
from urlseen.api.messages import ToClaim, ToExchange, ToRecord
from urlseen.core.catalog import NO_CAPS, Catalog
from urlseen.core.dispatch.dispatcher import Caller, Dispatcher
from urlseen.core.engine import Engine
from urlseen.core.settings import Settings
from urlseen.stores import locate

PRESENT = Caller("default", 100)
ENQUEUE = ToExchange(ToRecord(urls=["https://example.org/"], enqueue=True))
pytestmark = pytest.mark.asyncio


@pytest.fixture
def catalog(monkeypatch):
    monkeypatch.setattr(waiting, "POLL_SECONDS", 3600)
    catalog = Catalog(locate("memory")[0], Settings(), NO_CAPS)
    catalog.put("default", {"capacity": 100_000})
    yield catalog
    catalog.close()


async def waiting_claim(dispatcher, caller=PRESENT):
    claim = asyncio.create_task(dispatcher.exchange(caller, ToExchange(claim=ToClaim(wait_seconds=3600))))
    while "default" not in dispatcher._waiters:
        await asyncio.sleep(0.001)
    return asyncio.wait_for(claim, 60)


async def test_an_enqueue_wakes_a_waiting_claim(catalog):
    claim = await waiting_claim(dispatcher := Dispatcher(catalog))
    await dispatcher.exchange(PRESENT, ENQUEUE)
    assert len((await claim).claim.claims) == 1


async def test_shutdown_ends_a_waiting_claim(catalog):
    claim = await waiting_claim(dispatcher := Dispatcher(catalog))
    dispatcher.stop()
    assert (await claim).claim.claims == []


async def test_a_caller_who_has_left_while_waiting_is_given_nothing(catalog):
    gone = []
    claim = await waiting_claim(
        dispatcher := Dispatcher(catalog), Caller("default", has_left=lambda: bool(gone))
    )
    gone.append(True)
    await dispatcher.exchange(PRESENT, ENQUEUE)
    assert (await claim).claim.claims == [] and catalog.use("default", Engine.stats).queue.claimed == 0


async def test_the_claims_of_a_caller_who_has_left_use_no_attempt(catalog):
    dispatcher, claim = Dispatcher(catalog), ToExchange(claim=ToClaim())
    await dispatcher.exchange(PRESENT, ENQUEUE)
    await dispatcher.exchange(Caller("default", has_left=lambda: True), claim)
    assert [x.attempt for x in (await dispatcher.exchange(PRESENT, claim)).claim.claims] == [1]


async def test_a_large_batch_lets_small_ones_pass(catalog):
    dispatcher, order = Dispatcher(catalog), []

    async def record(batch):
        await dispatcher.record(Caller("default", 50 * len(batch)), ToRecord(urls=batch))
        order.append((len(batch), catalog.use("default", Engine.stats).count))

    await asyncio.gather(record(urls(50_000)), record(["https://small.example/"]))
    assert order[0][0] == 1 and order[0][1] < 10_000 and order[1] == (50_000, 50_001)
