"""What `wait_replicas` and `wait_aof` save in a failover, and what they cost."""

import contextlib
import itertools

from benchmarks.harness import publish, seconds, spread, take_turns
from benchmarks.workload import batches, ratio
from tests.support import failovers
from tests.support.redis_servers import Replicated
from urlseen import Filter

SETUPS = {"Sentinel": failovers.lost_by_sentinels, "Cluster": failovers.lost_by_a_cluster}
CALLS_BY_SIZE = {1: 1000, 1000: 10}


def losses(runs: int = 3) -> None:
    rows = []
    for (name, lost_by), replicas in itertools.product(SETUPS.items(), (0, 1)):
        counts = zip(*(lost_by(f"wait_replicas={replicas}") for _ in range(runs)), strict=True)
        rows.append([name, replicas, runs, *(f"{sum(each):,}" for each in counts)])
    publish("redis-losses", ["", "`wait_replicas`", "failovers", "URLs acknowledged", "not pending"], rows)


def cost() -> None:
    rows, starts = [], itertools.count(step=10_000)

    def milliseconds(seen: Filter, size: int) -> float:
        lists = list(batches(CALLS_BY_SIZE[size] * size, next(starts), size=size))
        return seconds(lambda: list(map(seen.enqueue, lists))) * 1000 / len(lists)

    for flags, option in (((), "wait_replicas=1"), (("--appendonly", "yes"), "wait_aof=yes")):
        with contextlib.ExitStack() as stack:
            url = stack.enter_context(Replicated(*flags, "--appendfsync", "always")).primary.url
            plain, waiting = (
                stack.enter_context(Filter(f"{url}?prefix={query}", capacity=1_000_000))
                for query in ("plain", f"waiting&{option}")
            )
            for size in CALLS_BY_SIZE:
                times = take_turns(
                    {
                        name: lambda seen=seen, size=size: milliseconds(seen, size)
                        for name, seen in (("without", plain), ("with", waiting))
                    }
                )
                slower = f"{ratio(times['with'], times['without']):.2f}×"
                rows.append([f"`{option}`", f"{size:,}", *(spread(x, ".2f") for x in times.values()), slower])
    publish("redis-waiting", ["option", "URLs an enqueue", "ms without", "ms with", "ratio"], rows)
