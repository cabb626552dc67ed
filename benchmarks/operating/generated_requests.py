"""Schemathesis on every route, for longer than the tests run it."""

import re
import tempfile
from pathlib import Path

from benchmarks.harness import publish
from tests.support import generated_requests
from tests.support.processes import Server
from tests.support.redis_servers import Redis

EXAMPLES = 100


def row(name: str, store: str, folder: Path) -> list[object]:
    with Server("--store", store, *generated_requests.SERVER_FLAGS) as server:
        result = generated_requests.send(server, folder, EXAMPLES, "examples,coverage,fuzzing")
        if result.returncode:
            print(result.stdout, server.log)
        failures = re.search(r"(\d+) unique failures", result.stdout)
        sent = int(re.search(r"(\d+) generated", result.stdout)[1])
        return [name, f"{sent:,}", server.log.count("a request failed"), failures[1] if failures else 0]


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Redis() as redis:
        folder = Path(name)
        rows = [row("folder", str(folder / "store"), folder), row("Redis", redis.url, folder)]
    publish("generated-requests", ["store", "requests", "answered 500", "failed checks"], rows)
