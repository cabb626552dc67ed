"""Hosts, the schedule and /exchange over HTTP. The model tests cover their rules in depth."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import run, wait_until
from urlseen import Filter

A = [f"https://a.example/{n}" for n in range(4)]
B = [f"https://b.example/{n}" for n in range(4)]
COUNTS = ("pending", "claimed", "scheduled", "held", "failed", "done")


def enqueue(server, urls, **fields):
    return server.post("/seen", {"urls": urls, "enqueue": True, **fields})


def claim(server, **fields):
    return server.post("/claim", fields)["claims"]


def ids(claims):
    return [x["id"] for x in claims]


def counts(described):
    return {name: described[name] for name in COUNTS if described[name]}


def test_a_polite_crawl(serve, store):
    server = serve("--store", store, "--capacity", 100)
    server.call("PUT", "/hosts/*", {"delay_seconds": 0.4})
    assert server.call("PUT", "/hosts/B.Example", {"budget": 1})["host"] == "b.example"
    enqueue(server, A[:3] + B, priority=[3, 2, 1, 3, 2, 1, 0])
    first = claim(server)
    assert sorted(x["url"] for x in first) == [A[0], B[0]] and claim(server) == []

    settling = time.monotonic()
    server.post("/done", {"ids": ids(first)})
    [second] = claim(server, wait_seconds=30)
    assert second["url"] == A[1] and time.monotonic() - settling >= 0.4
    assert counts(server.get("/hosts/b.example")) == {"held": 3, "done": 1}

    server.post("/release", {"ids": [second["id"]], "host_delay_seconds": 600, "error": "429"})
    look = server.post("/claim", {})
    assert (look["claims"], look["unfinished"]) == ([], 2) and 500 < look["next_due_seconds"] <= 600
    host = server.get("/hosts/a.example")
    assert host["last_error"] == "429" and 500 < host["next_claim_seconds"] <= 600

    server.call("DELETE", "/hosts/b.example")
    assert [x["url"] for x in claim(server, wait_seconds=30)] == [B[1]]
    assert counts(server.get("/stats")["queue"]) == {"pending": 4, "claimed": 1, "done": 2}


def test_a_revisit_is_one_entry_that_carries_its_new_payload(serve, store):
    server = serve("--store", store, "--capacity", 100)
    enqueue(server, A[:2], priority=[1, 0])
    done = {"ids": ids(claim(server)), "again_seconds": [0.2, 3600], "payloads": [{"etag": "x"}, None]}
    answer = server.post("/exchange", {"done": done})
    assert answer == {"done": {"done": 2, "lost": []}}
    [again] = claim(server, wait_seconds=30)
    assert (again["url"], again["visit"], again["attempt"], again["payload"]) == (A[0], 2, 1, {"etag": "x"})

    queued = server.post("/check", {"urls": A[:3], "explain": True})["queued"]
    assert [x and x["state"] for x in queued] == ["claimed", "scheduled", None]
    assert 3500 < queued[1]["due_seconds"] <= 3600
    last = server.post("/exchange", {"done": {"ids": [again["id"]]}, "claim": {"wait_seconds": 60}})
    assert last["claim"]["unfinished"] == 0


def test_a_blocked_trap_does_not_grow_back(serve, store):
    server = serve("--store", store, "--capacity", 100)
    trap = [f"https://a.example/calendar/{n}" for n in range(3)]
    enqueue(server, [trap[0], A[0]])
    assert (
        server.post("/queue/drop", {"prefix": "https://a.example/calendar/", "block": True})["dropped"] == 1
    )
    answer = enqueue(server, [trap[1], A[1]])
    assert answer["seen"] == [None, False] and [x["code"] for x in answer["errors"]] == ["blocked"]
    assert server.post("/check", {"url": trap[1]})["seen"] is False
    assert server.get("/queue/blocks")["blocks"] == [
        {"host": None, "prefix": "https://a.example/calendar/", "pattern": None}
    ]
    assert server.call("DELETE", "/queue/blocks") == {"lifted": 1}
    assert enqueue(server, trap[1:])["seen"] == [False, False]


def test_hosts_are_listed_in_pages_by_name_or_by_count(serve, store):
    server = serve("--store", store, "--capacity", 100)
    enqueue(server, [f"https://h{n}.example/{m}" for n in range(5) for m in range(n % 3 + 1)])

    def names(query):
        page, found = {"next": ""}, []
        while page["next"] is not None:
            page = server.get(f"/hosts?limit=2&{query}" + (page["next"] and f"&after={page['next']}"))
            found += [x["host"][:2] for x in page["hosts"]]
        return found

    assert names("") == ["h0", "h1", "h2", "h3", "h4"]
    assert names("sort=pending") == ["h2", "h1", "h4", "h0", "h3"]
    assert names("search=h3") == ["h3"]


def test_every_spelling_of_a_host_shares_its_slot(server):
    server.call("PUT", "/filters/spellings", {"capacity": 100})
    server.call("PUT", "/hosts/B%C3%BCcher.example:8080?filter=spellings", {"max_claims": 1})
    spellings = [
        "https://bücher.example/a",
        "http://XN--BCHER-KVA.example:81/b",
        "https://u@BÜCHER.example./c",
    ]
    server.post("/seen?filter=spellings", {"urls": spellings, "enqueue": True})
    [only] = server.post("/claim?filter=spellings", {})["claims"]
    assert only["host"] == "xn--bcher-kva.example"


@pytest.mark.parametrize(
    ("kind", "way"), [("folder", "kill"), ("folder", "copy"), ("redis", "snapshot"), ("cluster", "copy")]
)
def test_settings_counts_blocks_and_due_times_survive(serve, new_store, tmp_path, kind, way):
    server = serve("--store", store := new_store(kind), "--capacity", 100)
    server.call("PUT", "/hosts/*", {"revisit_seconds": [1000, 2000]})
    enqueue(server, A[:1])
    server.post("/done", {"ids": ids(claim(server)), "changed": True})
    enqueue(server, A[1:2], delay_seconds=500)
    server.call("PUT", "/hosts/b.example", {"paused": True, "delay_seconds": 7})
    enqueue(server, B)
    server.post("/queue/drop", {"host": "trap.example", "block": True})
    server.kill()

    other = store if way == "kill" else new_store("redis" if kind == "folder" else "folder")
    if way == "snapshot":
        run("snapshot", tmp_path / "saved", "--store", store, check=True)
        run("restore", tmp_path / "saved", "--store", other, check=True)
    elif way == "copy":
        run("copy", store, other, check=True)
    with Filter(other, create=False) as seen:
        a, b = seen.hosts.get("a.example"), seen.hosts.get("b.example")
        assert (a.pending, a.scheduled, a.done, a.revisit_seconds) == (1, 1, 1, (1000, 2000))
        assert (b.held, b.paused, b.delay_seconds) == (4, True, 7)
        scheduled, delayed = seen.queue.find(A[:2])
        assert 900 < scheduled.due_seconds <= 1000 and 400 < delayed.due_seconds <= 500
        assert seen.enqueue(["https://trap.example/"]) == [None] and seen.queue.claim().claims == []


@pytest.mark.parametrize(
    ("method", "path", "body", "named"),
    [
        ("PUT", "/hosts/a%20b", {"budget": 1}, "a b"),
        ("PUT", "/hosts/a.example", {"budget": 1, "delay_seconds": -1}, "delay_seconds"),
        ("PUT", "/hosts/a.example", {"budget": 1, "delay": 1}, "delay"),
        ("PUT", "/hosts/a.example", {"budget": 1, "max_claims": 0}, "max_claims"),
        ("PUT", "/hosts/a.example", {"budget": 1, "paused": "yes"}, "paused"),
        ("PUT", "/hosts/a.example", {"budget": 1, "revisit_seconds": [9, 1]}, "revisit_seconds"),
        ("GET", "/hosts?sort=size", None, "sort"),
        ("POST", "/seen", {"urls": A, "enqueue": True, "delay_seconds": [1]}, "delay_seconds"),
        ("POST", "/seen", {"urls": A, "enqueue": True, "delay_seconds": 1e12}, "delay_seconds"),
        ("POST", "/seen", {"urls": A, "enqueue": True, "host": "a b"}, "a b"),
        ("POST", "/seen", {"urls": A, "delay_seconds": 1}, "delay_seconds"),
        ("POST", "/done", {"ids": ["1.a"], "again_seconds": 1, "changed": True}, "again_seconds"),
        ("POST", "/queue/drop", {"state": "failed", "block": True}, "block"),
        ("POST", "/exchange", {"enqueue": {"urls": A}, "done": {"ids": ["1.a"], "changed": []}}, "changed"),
        ("POST", "/exchange", {"enqueue": {"urls": A}, "claim": {"skip_hosts": [1]}}, "skip_hosts"),
    ],
)
def test_a_bad_host_setting_or_time_is_named_and_changes_nothing(server, method, path, body, named):
    status, answer, _ = server.request(method, path, body)
    assert status == 400 and named in answer["error"]["message"]
    assert server.get("/hosts/a.example")["own"] == [] and server.get("/stats")["count"] == 0


def test_one_callers_fault_stays_its_own_when_calls_are_merged(serve, store):
    server = serve("--store", store, "--capacity", 10_000)
    server.post("/exchange", {"enqueue": {"urls": A}}, {"Idempotency-Key": "used"})

    def send(n):
        step = {"urls": [f"https://h{n}.example/", B[0]]}
        bad_key, bad_host = {"Idempotency-Key": "used"} if n % 5 == 1 else {}, {"host": "a b"}
        return server.request(
            "POST", "/exchange", {"enqueue": step | (bad_host if n % 5 == 2 else {})}, bad_key
        )

    with ThreadPoolExecutor(20) as threads:
        replies = list(threads.map(send, range(200)))
    assert [status for status, _, _ in replies] == [200, 409, 400, 200, 200] * 40
    answers = [answer["enqueue"]["seen"] for status, answer, _ in replies if status == 200]
    assert sorted(answers) == [[False, False]] + [[False, True]] * 119
    assert server.get("/stats")["queue"]["pending"] == len(A) + 121


def test_many_waiters_each_get_one_url(serve, store):
    server = serve("--store", store, "--capacity", 1000)
    enqueue(server, A[:1])
    claim(server, lease_seconds=600)  # So the job is not over.
    wanted = [f"https://h{n}.example/" for n in range(40)]
    with ThreadPoolExecutor(40) as threads:
        waits = [threads.submit(claim, server, limit=1, wait_seconds=50) for _ in wanted]
        wait_until(lambda: all(wait.running() for wait in waits))
        enqueue(server, wanted)
        assert sorted(x["url"] for wait in waits for x in wait.result()) == sorted(wanted)
