"""Bodies large enough to be taken in pieces get the answers that any other would."""

import json
import resource

import pytest

from tests.support.urls import urls
from urlseen import Filter

MANY = urls(12_000)
MIXED = [x for n, url in enumerate(MANY) for x in ([url, "junk", MANY[n // 2]] if n % 500 == 0 else [url])]
# Written as JSON, each of these ends as if two strings met there.
DECEPTIVE = [f'{url}",' for url in MANY]


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "once"}], ids=["plain", "receipt"])
@pytest.mark.parametrize(
    ("field", "items", "layout"),
    [
        ("urls", MIXED, {"separators": (",", ":")}),
        ("urls", MIXED, {"indent": 2}),
        ("urls", [*MIXED, "https://a.example/\ud800"], {}),
        ("keys", DECEPTIVE, {"separators": (",", ":")}),
        ("keys", ["é" * 30_000, *MIXED, "", "k" * 200_000], {}),
    ],
    ids=["compact", "indented", "surrogate", "deceptive", "long"],
)
def test_the_answers_are_those_of_the_library(serve, field, items, layout, headers):
    server, body = serve("--capacity", 1000), json.dumps({field: items}, **layout).encode()
    with Filter(capacity=1000) as library:
        for path, ask in [("/check", library.check_many), ("/seen", library.seen_many)]:
            answer, expected = server.post(path, body, headers), ask(**{field: items})
            assert answer["seen"] == expected
            assert [x["index"] for x in answer.get("errors", [])] == [
                n for n, x in enumerate(expected) if x is None
            ]
    assert (False in server.post("/seen", body, headers)["seen"]) == bool(headers)


@pytest.mark.parametrize("ending", [b", ]}", b", 5]}", b'], "colour": ["red"]}', b"]}]}", b"]"])
def test_a_fault_at_the_very_end_records_nothing(server, ending):
    assert server.request("POST", "/seen", json.dumps({"urls": MANY}).encode()[:-2] + ending)[0] == 400
    assert server.post("/check", {"url": MANY[0]}) == {"seen": False}


def test_a_filter_that_may_not_grow_refuses_the_whole_batch(serve):
    server = serve("--capacity", 5000, "--no-grow")
    assert server.request("POST", "/seen", {"urls": MANY})[0] == 507
    assert server.get("/stats")["count"] == 0


def test_when_the_disk_fills_midway_no_url_is_recorded_untold(serve, tmp_path):
    server = serve("--store", tmp_path, "--capacity", 5000)
    size = (tmp_path / "default.bloom").stat().st_size
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, size))
    assert server.post("/seen", {"urls": MANY})["seen"] == [False] * len(MANY)
    assert 0 < server.get("/stats")["count"] < len(MANY)
    assert server.request("POST", "/seen", {"urls": MANY})[1]["error"]["code"] == "disk_full"
