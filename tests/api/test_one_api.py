"""`Filter`, `Client` and `AsyncClient` take the same calls and give the same answers."""

import asyncio
import inspect

import pytest

from urlseen import AsyncClient, Block, Client, Conflict, Filter, InvalidInput, TooLarge, UnknownFilter

A, B, C = (f"https://{host}.example/" for host in "abc")


class Awaited:
    """Lets the tests call an asyncio client as they call the others."""

    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not callable(member):
            return Awaited(member, self._runner)
        return lambda *arguments, **keywords: self._runner.run(member(*arguments, **keywords))

    def crawl(self):
        async def loop():
            async with self._target.claims() as claims:
                return [claim.url async for claim in claims]

        return self._runner.run(loop())


def crawl(urls):
    if isinstance(urls, Awaited):
        return urls.crawl()
    with urls.claims() as claims:
        return [claim.url for claim in claims]


@pytest.fixture(params=["Filter", "Client", "AsyncClient"])
def urls(request, serve):
    if request.param == "Filter":
        with Filter(capacity=1000, removable=True) as local:
            yield local
        return
    server = serve("--store", "memory", "--capacity", 1000, "--removable")
    if request.param == "Client":
        with Client(server.url) as client:
            yield client
        return
    with asyncio.Runner() as runner:
        yield (client := Awaited(AsyncClient(server.url), runner))
        client.close()


def calls(face, path=""):
    for name in dir(face):
        if name in ("queue", "hosts", "pages", "records") and not path:
            yield from calls(getattr(face, name), f"{name}.")
        elif not name.startswith("_") and callable(member := getattr(face, name)):
            # The clients pass an index's settings on by name, without knowing them.
            yield path + name, [] if name == "configure" else list(inspect.signature(member).parameters)


def test_they_have_the_same_methods_and_arguments():
    with Filter(capacity=1) as local:
        assert dict(calls(local)) == dict(calls(Client())) == dict(calls(AsyncClient()))


def test_urls(urls):
    assert [urls.check(A), urls.seen(A), urls.seen(A), urls.add(B), urls.add(B)] == [
        False,
        False,
        True,
        True,
        False,
    ]
    assert urls.seen_many(iter([A, C, "junk", 5, "https://a.example/\ud83d"])) == [
        True,
        False,
        None,
        None,
        None,
    ]
    assert urls.check_many(keys=["k"]) == urls.seen_many(keys=["k"]) == [False]
    assert urls.explain(["https://A.example/#top", "junk"]) == [A, None]
    assert urls.forget(A) and urls.forget_many([A, B]) == [False, True]
    assert (
        urls.seen_many([A], idempotency_key="once") == urls.seen_many([A], idempotency_key="once") == [False]
    )
    assert urls.seen_many([]) == [] and urls.stats().count == 3 and urls.sync() is None


def test_the_queue(urls):
    assert urls.enqueue([A, B, 5], payloads=[{"n": 1}, None, 0], hosts="G.example") == [False, False, None]
    assert [(x.url, x.host, x.payload) for x in urls.queue.entries(limit=1)] == [(A, "g.example", {"n": 1})]
    assert [x and x.state for x in urls.queue.find([B, C])] == ["pending", None]
    first, second = urls.queue.claim(2).claims
    assert urls.queue.extend([first.id, "1.x"]) == ["1.x"]
    assert urls.queue.release([second.id], fail=True, error="gone") == []
    answer = urls.exchange(enqueue={"urls": [C], "keys": ["c"]}, done={"ids": [first.id]})
    assert (answer.enqueue.seen, answer.done.done) == ([False], 1)
    assert urls.queue.find(keys=["c"])[0].url == C and urls.queue.retry() == 1
    assert sorted(crawl(urls)) == [B, C] and urls.queue.claim(wait_seconds=0.01).unfinished == 0


def test_hosts_and_blocks(urls):
    urls.enqueue([A, B])
    assert urls.hosts.set("a.example", delay_seconds=2).max_claims == 1
    assert [x.host for x in urls.hosts.list(limit=1)] == ["a.example"] and urls.hosts.clear(
        "a.example"
    ).own == []
    assert urls.queue.drop(host="b.example", block=True) == 1 and urls.queue.blocks() == [Block("b.example")]
    assert urls.enqueue([B + "more"]) == [None] and urls.queue.unblock() == 1


def test_pages_and_records(urls):
    text = " ".join(f"word{n}" for n in range(50))
    assert urls.pages.configure(threshold=0.9)["threshold"] == urls.pages.configure().threshold == 0.9
    assert not urls.pages.seen("a", text) and urls.pages.check("b", text).match.id == "a"
    assert urls.records.configure(merge="likely")["merge"] == "likely" and not urls.records.seen(
        "a", {"n": text}
    )
    assert urls.pages.forget(["a"]) == urls.records.forget(["a"]) == 1


def test_the_filter_itself(urls):
    urls.seen(A)
    assert urls.create(capacity=1000).count == 1 and [x.name for x in urls.filters()] == ["default"]
    urls.delete()
    with pytest.raises(UnknownFilter):
        urls.check(A)
    assert urls.create(capacity=10).capacity == 10 and not urls.check(A)


def test_errors(urls):
    for error, call in [
        (InvalidInput, lambda: urls.seen("junk")),
        (InvalidInput, lambda: urls.seen_many(A)),
        (InvalidInput, lambda: urls.enqueue([A], priority=[1, 2])),
        (InvalidInput, lambda: urls.enqueue([A], priority=2**40)),
        (InvalidInput, lambda: urls.enqueue([A], payloads=[object()])),
        (TooLarge, lambda: urls.enqueue([A], payloads=["x" * 2**21])),
        (InvalidInput, lambda: urls.queue.claim(0)),
        (InvalidInput, lambda: urls.queue.entries(state="lost")),
        (InvalidInput, lambda: urls.queue.drop()),
        (InvalidInput, lambda: urls.hosts.set("a.example", budget=-1)),
        (Conflict, lambda: urls.create(capacity=5)),
    ]:
        with pytest.raises(error):
            call()
    assert urls.stats().count == 0


def test_the_overview(urls):
    urls.enqueue([A + "x/1", A + "x/2", B])
    urls.hosts.set("b.example", paused=True)
    summary = urls.queue.summary(host="a.example")
    assert (summary.count, summary.prefixes[0].prefix, summary.prefixes[0].count) == (2, A + "x/", 2)
    assert [(x.cause, x.hosts[0].host) for x in urls.queue.attention()] == [("paused", "b.example")]
