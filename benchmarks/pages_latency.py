"""The latency of /seen while the same worker compares pages."""

import http.client
import itertools
import json
import multiprocessing
import statistics
import tempfile
import time
import uuid

from benchmarks.harness import publish
from benchmarks.page_sets import rows, texts
from tests.support.processes import Server

SECONDS, BATCH = 5, 100


def post(connection: http.client.HTTPConnection, path: str, body: bytes) -> None:
    connection.request("POST", path, body)
    reply = connection.getresponse()
    assert reply.status == 200, reply.read()
    reply.read()


def keep_busy(port: int, path: str, bodies: list[bytes], answered) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for body in itertools.cycle(bodies):
        post(connection, path, body)
        answered.value += 1


def latencies(port: int) -> list[float]:
    connection, found = http.client.HTTPConnection("127.0.0.1", port), []
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        body = json.dumps({"url": f"https://example.com/{uuid.uuid4()}"}).encode()
        start = time.perf_counter()
        post(connection, "/seen", body)
        found.append((time.perf_counter() - start) * 1e3)
        time.sleep(0.002)
    return found


def measure(port: int, path: str, bodies: list[dict]) -> list[str]:
    answered = multiprocessing.Value("q", 0)
    encoded = [json.dumps(body).encode() for body in bodies]
    load = multiprocessing.Process(target=keep_busy, args=(port, path, encoded, answered))
    load.start()
    while bodies and not answered.value:
        assert load.is_alive()
        time.sleep(0.01)
    before, times = answered.value, latencies(port)
    rate = (answered.value - before) / SECONDS
    load.terminate()
    load.join()
    figures = statistics.median(times), statistics.quantiles(times, n=100)[98], max(times)
    return [f"{rate:.1f}", *(f"{figure:.2f}" for figure in figures)]


def main() -> None:
    html = [{"id": row["id"], "html": row["html"]} for row in rows("site_pages") if "html" in row]
    plain = [{"id": str(number), "text": text} for number, text in enumerate(texts("site_pages"))]

    def batches(pages: list[dict]) -> list[dict]:
        return [{"pages": pages[start : start + BATCH]} for start in range(0, len(pages), BATCH)]

    loads = {
        "nothing": ("", []),
        "`/pages/seen`, one HTML page": ("/pages/seen", html),
        f"`/pages/seen`, {BATCH} HTML pages": ("/pages/seen", batches(html)),
        f"`/pages/seen`, {BATCH} texts": ("/pages/seen", batches(plain)),
        "`/pages/seen`, one page of 4 MB": ("/pages/seen", [{"id": "large", "html": large_page(html)}]),
        "`/pages/passages`": ("/pages/passages", plain),
    }
    with tempfile.TemporaryDirectory() as folder, Server("--store", folder, "--capacity", 100_000) as server:
        table = [[name, *measure(server.port, *load)] for name, load in loads.items()]
    header = ["meanwhile", "its requests a second", "`/seen` median, ms", "99th percentile", "slowest"]
    publish("pages-latency", header, table)


def large_page(pages: list[dict]) -> str:
    return "".join(page["html"] for page in pages if page["id"].startswith("postgres"))[:4_000_000]
