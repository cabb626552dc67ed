import contextlib
import gzip
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.processes import wait_until
from tests.support.urls import urls
from urlseen import Client, TooLarge
from urlseen.api import limits
from urlseen_service.http import bodies, room

ROOM = limits.MAX_BODY_BYTES - 100
TEXT = {"Content-Type": "text/plain"}
EMPTY_LISTS = b'{"urls":["https://a.example/"],"enqueue":true,"payloads":[%b[]]}' % (b"[]," * (ROOM // 3))

texts = st.text('",[{\\a', max_size=5)
documents = st.recursive(
    st.none() | texts,
    lambda x: st.lists(x, min_size=1) | st.dictionaries(texts, x, min_size=1),
    max_leaves=6,
)


def values_in(document):
    children = document.values() if isinstance(document, dict) else document
    return sum(1 + values_in(child) for child in children) if isinstance(document, dict | list) else 0


@given(st.lists(documents, min_size=2, max_size=3), st.integers(1, 9))
def test_values_are_counted_whatever_the_strings_hold(document, step):
    raw = json.dumps(document).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "_COUNTED_AT_ONCE", step)
        patch.setattr(limits, "MAX_BODY_VALUES", values_in(document))
        assert bodies.decode(raw, list) == document
        patch.setattr(limits, "MAX_BODY_VALUES", values_in(document) - 1)
        with pytest.raises(TooLarge, match="JSON values"):
            bodies.decode(raw, list)


def test_bodies_of_countless_small_things_are_refused_before_they_take_memory(serve):
    server = serve("--capacity", 10)
    for body, headers, cause in [
        (b"ab\n" * (ROOM // 3), TEXT, "2,000,000 lines"),
        (b"\r" * ROOM, TEXT, "2,000,000 lines"),
        (EMPTY_LISTS, {}, "2,000,000 JSON values"),
        (gzip.compress(EMPTY_LISTS, 1), {"Content-Encoding": "gzip"}, "2,000,000 JSON values"),
    ]:
        status, answer, _ = server.request("POST", "/seen", body, headers)
        assert status == 413
        assert cause in answer["error"]["message"]
    if (status_file := Path(f"/proc/{server.process.pid}/status")).exists():
        assert int(re.search(r"VmHWM:\s*(\d+)", status_file.read_text())[1]) < 500_000


def test_the_client_splits_a_batch_with_too_many_values(serve):
    with Client(serve("--capacity", 100).url) as client:
        assert client.enqueue(urls(10), payloads=[[0] * 210_000] * 10) == [False] * 10


def test_slow_senders_fill_the_room_and_free_it_and_never_hold_up_small_requests(serve):
    server = serve("--capacity", 100)
    large = json.dumps({"urls": urls(1)}).encode().ljust(2**20)
    head = b"POST /check HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % limits.MAX_BODY_BYTES
    with contextlib.ExitStack() as stack:
        senders = []
        for _ in range(room.RECEIVED_BYTES // limits.MAX_BODY_BYTES):
            assert server.request("POST", "/check", large)[0] == 200
            senders.append(stack.enter_context(socket.create_connection(("127.0.0.1", server.port))))
            senders[-1].sendall(head + b" " * (limits.MAX_BODY_BYTES - 10_000))
            for sender in senders:
                sender.sendall(b" ")  # Or it would count as stalled.

        def refusal():
            status, answer, headers = server.request("POST", "/check", large)
            return status == 503 and (answer["error"]["code"], headers["Retry-After"])

        assert wait_until(refusal) == ("busy", "1")
        assert server.post("/seen", {"urls": urls(1)}) == {"seen": [False]}
    wait_until(lambda: not refusal())
    with ThreadPoolExecutor(6) as threads:
        answers = threads.map(lambda _: server.post("/check", large.ljust(9 * 2**20)), range(6))
        assert list(answers) == [{"seen": [True]}] * 6
