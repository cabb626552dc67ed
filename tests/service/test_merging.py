"""Callers whose requests are worked on together each get the answer that they would get alone."""

import asyncio
import json

import pytest

from tests.support.urls import urls
from urlseen import Filter, InvalidInput, UrlseenError
from urlseen.api.messages import ToClaim, ToExchange, ToFinish, ToRecord
from urlseen.core.catalog import Caps, Catalog
from urlseen.core.dispatch.dispatcher import Caller, Dispatcher
from urlseen.core.settings import Settings
from urlseen.stores.local import FolderStore
from urlseen.stores.sqlite.records import SqliteRecords

CALLER = Caller("default", 100)


@pytest.fixture
def dispatcher(tmp_path):
    catalog = Catalog(FolderStore(tmp_path), Settings(capacity=100, grow=False), Caps())
    catalog.put(CALLER.name, {})
    yield Dispatcher(catalog)
    catalog.close()


async def record_at_once(dispatcher, given):
    calls = (dispatcher.record(CALLER, ToRecord(url)) for url in given)
    answers = await asyncio.gather(*calls, return_exceptions=True)
    return [x.code if isinstance(x, UrlseenError) else x.seen for x in answers]


async def test_of_single_urls_one_is_new_and_a_bad_one_fails_alone(dispatcher):
    first, second = urls(2)
    given = [first, "junk", first, second]
    assert await record_at_once(dispatcher, given) == [False, "invalid_url", True, False]
    assert await record_at_once(dispatcher, given) == [True, "invalid_url", True, True]


async def test_single_urls_fill_a_filter_before_any_is_refused(dispatcher):
    assert await record_at_once(dispatcher, urls(150)) == [False] * 100 + ["filter_full"] * 50


async def test_claims_on_different_terms_keep_their_own(dispatcher, tmp_path):
    with Filter(tmp_path) as seen:
        seen.enqueue([f"https://{host}.example/" for host in "abcdef"])
        wants = [
            ToClaim(1, skip_hosts=["a.example"]),
            ToClaim(1),
            ToClaim(1),
            ToClaim(2, 30),
            ToClaim(1, 900),
        ]
        calls = (dispatcher.exchange(CALLER, ToExchange(claim=want)) for want in [*wants, ToClaim(1, 900)])
        dealt = [answer.claim.claims for answer in await asyncio.gather(*calls)]
        assert ["".join(claim.host[0] for claim in some) for some in dealt] == ["b", "a", "c", "de", "f", ""]
        assert [round(entry.due_seconds / 30) for entry in seen.queue.entries()] == [2, 2, 2, 1, 1, 30]


async def test_a_page_whose_links_were_refused_is_not_done(dispatcher, tmp_path):
    with Filter(tmp_path) as seen:
        seen.enqueue(urls(1))
        done = ToFinish([seen.queue.claim().claims[0].id])
        with pytest.raises(UrlseenError, match="may not grow"):
            await dispatcher.exchange(CALLER, ToExchange(ToRecord(urls=urls(200), enqueue=True), done))
        assert seen.stats().queue.claimed == 1


async def test_a_url_that_is_recorded_and_enqueued_at_once_is_pending(dispatcher, tmp_path):
    requests = (ToRecord(urls=urls(3), enqueue=enqueue) for enqueue in (False, True))
    answers = await asyncio.gather(*(dispatcher.exchange(CALLER, ToExchange(x)) for x in requests))
    assert [json.loads(bytes(answer.enqueue.seen)) for answer in answers] == [[True] * 3, [False] * 3]
    with Filter(tmp_path) as seen:
        assert seen.stats().queue.pending == 3


def test_a_writer_forgets_hosts_that_were_rolled_back_or_changed_by_another(tmp_path, monkeypatch):
    first, second, third, fourth = (f"https://a.example/{number}" for number in range(4))

    def refuse(*arguments):
        raise InvalidInput("refused")

    with Filter(tmp_path, capacity=100) as one, Filter(tmp_path) as other:
        one.enqueue([first])
        other.enqueue([second])
        one.enqueue([third])
        with monkeypatch.context() as patch, pytest.raises(InvalidInput):
            patch.setattr(SqliteRecords, "_note_batch", refuse)
            one.enqueue([fourth])
        assert [claim.url for claim in one.queue.claim(2).claims] == [first, second]
        assert (other.hosts.get("a.example").pending, other.hosts.get("a.example").claimed) == (1, 2)
