"""python -m benchmarks [NAME…]: run all, or the named groups and parts, and rewrite their tables."""

import subprocess
import sys

from benchmarks import chart

# GROUP.PART, and the module and function that measure it.
PARTS = {
    "crawl.cost": "crawl.main",
    "crawl.cluster": "crawl.on_a_cluster",
    "in-process": "in_process.main",
    "known-keys": "known_keys.main",
    "http.calls": "http_speed.calls.main",
    "http.batches": "http_speed.batches.main",
    "http.single": "http_speed.single.main",
    "http.fairness": "http_speed.fairness.main",
    "http.memory": "http_speed.memory.main",
    "http.large-bodies": "http_speed.large_bodies.main",
    "http.lines": "lines.main",
    "scale": "scale.main",
    "redis.speed": "redis_store.speed",
    "redis.memory": "redis_store.memory",
    "redis.race": "redis_store.race",
    "redis.cluster": "redis_store.evenness",
    "redis.losses": "redis_waiting.losses",
    "redis.waiting": "redis_waiting.cost",
    "queue.speed": "queues.speed",
    "queue.backlog": "queues.backlog",
    "queue.size": "queue_size.sizes",
    "queue.one-host": "queue_size.one_host",
    "queue.failover": "queues.failovers",
    "hosts.at-rest": "hosts.at_rest",
    "hosts.bystanders": "hosts.bystanders",
    "hosts.revisits": "revisits.main",
    "crawling.kills": "crawling.faults.kills",
    "crawling.workers": "crawling.faults.three_workers",
    "crawling.politeness": "crawling.politeness.main",
    "crawling.monitor": "crawling.price_monitor.main",
    "crawling.time": "crawling.wall_time.on_loopback",
    "crawling.time-2ms": "crawling.wall_time.with_latency",
    "crawling.crawlee": "crawling.crawlee_queue.main",
    "crawling.calls": "crawling.calls.single_calls",
    "crawling.client-cpu": "crawling.calls.processor_time",
    "operating.kills": "operating.kills.main",
    "operating.live-copies": "operating.live_copies.main",
    "operating.snapshot": "operating.snapshot_cost.main",
    "operating.forgetting": "operating.forgetting.main",
    "operating.requests": "operating.generated_requests.main",
    "operating.soak": "operating.soak.main",
    "pages.near-duplicates": "pages.main",
    "pages.passages": "passages.main",
    "pages.code": "code_clones.main",
    "pages.scale": "pages_scale.main",
    "pages.latency": "pages_latency.main",
    "corpus.datatrove": "corpus.dedupe.beside_datatrove",
    "corpus.scale": "corpus.dedupe.scale",
    "records.distinct": "records.distinct.distinct_rows",
    "records.sure": "records.distinct.sure_duplicates",
    "records.f1": "records.accuracy.whole_tables",
    "records.online": "records.accuracy.one_at_a_time",
    "records.few": "records.accuracy.few_duplicates",
    "records.generated": "records.accuracy.generated",
    "records.links": "records.accuracy.links",
    "records.held-out": "records.accuracy.held_out",
    "records.speed": "records.speed.beside_splink",
    "records.scale": "records.speed.scale",
    "records.paper": "records.speed.as_published",
    "records.length-filter": "records.speed.length_filter",
}


def parts_named(name: str) -> list[str]:
    parts = [part for part in PARTS if name in (part, part.partition(".")[0])]
    return parts or sys.exit(f"No benchmark is named {name}. There are: {', '.join(PARTS)}.")


def succeeds(part: str) -> bool:
    """Run a part in a process of its own, so that what an earlier one left in memory does not slow it."""
    module, _, function = PARTS[part].rpartition(".")
    code = f"from benchmarks.{module} import {function}; {function}()"
    return subprocess.run([sys.executable, "-c", code]).returncode == 0


if __name__ == "__main__":
    chosen = [part for name in sys.argv[1:] for part in parts_named(name)] or PARTS
    failed = [part for part in chosen if not succeeds(part)]
    chart.draw()
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)
