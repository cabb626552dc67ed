"""The server's peak memory under the largest bodies, and those that are dearest to decode."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import publish, seconds
from benchmarks.workload import megabytes
from tests.support.processes import Server
from urlseen.api import limits

_BYTES = limits.MAX_BODY_BYTES - 1000
_CROWD = 16


def _enqueue(payloads: list[bytes]) -> bytes:
    urls = json.dumps([f"https://example.org/{n}" for n in range(min(len(payloads), 32))]).encode()
    return b'{"enqueue":true,"urls":%b,"payloads":[%b]}' % (urls, b",".join(payloads))


def _lists(count: int) -> bytes:
    return b"[%b[]]" % (b"[]," * (count - 1))


def _measure(body: bytes, kind: str, senders: int) -> list[object]:
    statuses: Counter[int] = Counter()
    with Server("--capacity", 1_000_000) as server, ThreadPoolExecutor(senders) as threads:
        idle = megabytes(server.process.pid, "VmHWM")

        def send(_: int) -> int:
            return server.request("POST", "/seen", body, {"Content-Type": kind})[0]

        taken = seconds(lambda: statuses.update(threads.map(send, range(senders))))
        answers = ", ".join(f"{count} × {status}" for status, count in sorted(statuses.items()))
        return [senders, answers, f"{taken:.1f}", f"{megabytes(server.process.pid, 'VmHWM') - idle:,.0f}"]


def main() -> None:
    most = limits.MAX_BODY_VALUES - 100
    long_urls = [f"https://example.org/{n:0300}" for n in range(limits.MAX_BATCH)]
    bodies = {
        "32 MiB of short lines": (b"ab\n" * (_BYTES // 3), "text/plain"),
        "32 MiB of payloads made of `[]`": (_enqueue([_lists(_BYTES // 99)] * 32), "application/json"),
        "a million `[]` in 3 MB": (_enqueue([_lists(most // 64)] * 32), "application/json"),
        "two million lines in 6 MB": (b"ab\n" * most, "text/plain"),
        "100,000 URLs in 32 MB": (json.dumps({"urls": long_urls}).encode(), "application/json"),
    }
    rows = [[name, *_measure(*body, senders)] for name, body in bodies.items() for senders in (1, _CROWD)]
    publish("http-large-bodies", ["body", "sent at once", "answers", "seconds", "peak over idle, MB"], rows)
