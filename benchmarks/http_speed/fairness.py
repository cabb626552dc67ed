"""The latency of single URLs, alone and beside a caller that sends the largest batches without a pause."""

import contextlib
import http.client
import itertools
import multiprocessing
import socket
import statistics
import time
import uuid
from collections.abc import Iterator

import msgspec

from benchmarks.harness import publish, spread
from benchmarks.http_speed.single import receive, request
from benchmarks.workload import batches, ratio
from tests.support.processes import Server
from urlseen.api.limits import MAX_BATCH

ROUNDS = 5
PAUSE_SECONDS = 0.001
MARK = b"://x000000."


def send_largest(port: int, body: bytes, sent, with_key: bool) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while True:
        headers = {"Idempotency-Key": uuid.uuid4().hex} if with_key else {}
        connection.request("POST", "/seen", body.replace(MARK, b"://x%06d." % sent.value), headers)
        reply = connection.getresponse()
        assert (reply.read() and reply.status) == 200
        sent.value += 1


@contextlib.contextmanager
def bulk_caller(*arguments) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(target=send_largest, args=arguments)
    process.start()
    try:
        yield
        assert process.is_alive()
    finally:
        process.kill()
        process.join()


def latencies(port: int, requests: Iterator[bytes], seconds: float) -> list[float]:
    """Ask on a fixed schedule, and count from when each request was due, so that a stall counts in full."""
    milliseconds = []
    with socket.create_connection(("127.0.0.1", port)) as connection:
        start = time.perf_counter()
        for number in range(int(seconds / PAUSE_SECONDS)):
            due = start + number * PAUSE_SECONDS
            if (early := due - time.perf_counter()) > 0:
                time.sleep(early)
                due = time.perf_counter()
            connection.sendall(next(requests))
            receive(connection)
            milliseconds.append(1000 * (time.perf_counter() - due))
    return milliseconds


def main(seconds: float = 3) -> None:
    body = msgspec.json.encode(
        {"urls": [x.replace("://", MARK.decode(), 1) for x in next(batches(MAX_BATCH, 0, MAX_BATCH))]}
    )
    requests = itertools.cycle([request("/seen", {"url": url}) for batch in batches(40_000) for url in batch])
    sent = multiprocessing.RawValue("i")
    usual, beside, counts = [], {False: [], True: []}, {False: 0, True: 0}
    with Server("--capacity", "50M") as server:
        # Otherwise the first rounds would time the first touch of each page.
        for batch in batches(1_000_000, MAX_BATCH):
            server.post("/seen", {"keys": batch})
        for _ in range(ROUNDS):
            usual.append(statistics.quantiles(latencies(server.port, requests, seconds), n=100))
            for with_key, rounds in beside.items():
                before = sent.value
                with bulk_caller(server.port, body, sent, with_key):
                    rounds.append(statistics.quantiles(latencies(server.port, requests, seconds), n=100))
                counts[with_key] += (sent.value - before) * MAX_BATCH / ROUNDS / seconds
                sent.value += 1
                time.sleep(0.3)  # The last batch is still being answered.

    def row(name: str, rounds: list[list[float]], bulk: float) -> list[str]:
        medians, tails = [x[49] for x in rounds], [x[98] for x in rounds]
        over = ratio(tails, [x[98] for x in usual])
        return [name, spread(medians, ".2f"), spread(tails, ".2f"), f"{over:.1f}×", f"{bulk:,.0f}"]

    header = [
        "single URLs",
        "median, ms",
        "99th percentile, ms",
        "over its usual",
        "the other's URLs a second",
    ]
    rows = [
        row("alone", usual, 0),
        row("beside the largest batches", beside[False], counts[False]),
        row("the same, sent with an `Idempotency-Key`", beside[True], counts[True]),
    ]
    publish("http-fairness", header, rows)
