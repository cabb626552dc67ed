"""`urlseen.Filter` in one process: its speed beside other Bloom filters, its errors, and its growth."""

import contextlib
import functools
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import abloom
import pybloomfilter

from benchmarks.harness import publish, real_urls, spread, take_turns
from urlseen import Filter
from urlseen.urls.rules import UrlRules
from urlseen_bloom import kernel

BATCH = 1000
ERROR_RATE = 1e-6
ROUNDS = 7
LARGE_CAPACITY = 10_000_000

Answer = Callable[[list[str]], object]

urls = functools.cache(real_urls)


def batches(count: int, first: int = 0) -> Iterator[list[str]]:
    """Yield distinct keys: the real URLs, then the same again with a number at the end.

    They are new string objects, as a crawler's are, so Python has not cached their hashes.
    """
    real = urls()
    for start in range(first, first + count, BATCH):
        places = (divmod(n, len(real)) for n in range(start, min(start + BATCH, first + count)))
        yield "\n".join(f"{real[index]}~{turn}" if turn else real[index] for turn, index in places).split(
            "\n"
        )


def nanoseconds_each(answer: Answer, keys: Iterable[list[str]]) -> float:
    spent = count = 0
    for batch in keys:
        start = time.perf_counter_ns()
        answer(batch)
        spent += time.perf_counter_ns() - start
        count += len(batch)
    return spent / count


def opaque(bloom: Filter) -> Answer:
    return lambda batch: bloom.seen_many(keys=batch)


def one_by_one(add: Callable[[str], object]) -> Answer:
    return lambda batch: list(map(add, batch))


def ours(capacity: int, **settings: str) -> Filter:
    return Filter(capacity=capacity, error_rate=ERROR_RATE, **settings)


BASELINE = "urlseen, `md5-sha1`"
CONTENDERS: dict[str, Callable[[int], Answer]] = {
    BASELINE: lambda capacity: opaque(ours(capacity)),
    "urlseen, `murmur3`": lambda capacity: opaque(ours(capacity, hash="murmur3")),
    "urlseen, URLs under `standard`": lambda capacity: ours(capacity).seen_many,
    "urlseen, URLs under `aggressive`": lambda capacity: ours(capacity, rules="aggressive").seen_many,
    "urlseen, `seen` for each key": lambda capacity: one_by_one(ours(capacity, rules="none").seen),
    "pybloomfiltermmap3": lambda capacity: one_by_one(pybloomfilter.BloomFilter(capacity, ERROR_RATE).add),
    "abloom": lambda capacity: one_by_one(abloom.BloomFilter(capacity, ERROR_RATE).add),
    "abloom, serializable": lambda capacity: one_by_one(abloom.BloomFilter(capacity, ERROR_RATE, True).add),
    "abloom `update`, no answers": lambda capacity: abloom.BloomFilter(capacity, ERROR_RATE).update,
}
NARROWER_KERNELS = {
    "urlseen, AVX2 at most": {"URLSEEN_VECTORS": "avx2"},
    "urlseen, portable vectors": {"URLSEEN_VECTORS": "portable"},
    "urlseen, no vectors": {"URLSEEN_VECTORS": "none"},
    "urlseen, Python twin": {"URLSEEN_KERNEL": "python"},
}


def fill(contender: str, capacity: int) -> float:
    return nanoseconds_each(CONTENDERS[contender](capacity), batches(len(urls())))


@contextlib.contextmanager
def elsewhere(environment: dict[str, str]) -> Iterator[Callable[[], float]]:
    """Yield a function that measures the baseline in another process, since a kernel is chosen on import."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, environment):
            pool.submit(int).result()
        yield lambda: pool.submit(fill, BASELINE, len(urls())).result()


def publish_speed(table: str, figures: dict[str, list[float]]) -> None:
    peers = ("pybloomfiltermmap3", "abloom", "abloom, serializable")

    def ratio(name: str, peer: str) -> str:
        return f"{statistics.median(a / b for a, b in zip(figures[peer], figures[name], strict=True)):.2f}×"

    publish(
        table,
        [f"filter (widest path: {kernel.VECTORS})", "ns a key", *[f"speed over {peer}" for peer in peers]],
        [[name, spread(figures[name]), *[ratio(name, peer) for peer in peers]] for name in figures],
    )


def speed() -> None:
    with contextlib.ExitStack() as stack:
        contenders = {name: functools.partial(fill, name, len(urls())) for name in CONTENDERS}
        others = {name: stack.enter_context(elsewhere(env)) for name, env in NARROWER_KERNELS.items()}
        publish_speed("in-process-speed", take_turns(contenders | others, ROUNDS))


def speed_beyond_the_cache() -> None:
    names = (BASELINE, "pybloomfiltermmap3", "abloom", "abloom, serializable")
    answers = {name: CONTENDERS[name](LARGE_CAPACITY) for name in names}
    figures: dict[str, list[float]] = {name: [] for name in names}
    share = LARGE_CAPACITY // 10
    for first in range(0, LARGE_CAPACITY, share):
        for name, answer in answers.items():
            figures[name].append(nanoseconds_each(answer, batches(share, first)))
    publish_speed("in-process-large", figures)


def steps() -> None:
    """Time the parts of a batch alone."""
    measures: dict[str, Answer] = {
        **{f"URL rules, `{name}`": UrlRules(name).keys for name in ("standard", "aggressive", "none")},
        **{f"hashing, `{name}`": functools.partial(kernel.digest, name) for name in kernel.SCHEMES},
    }

    def measure(answer: Answer) -> float:
        return nanoseconds_each(answer, batches(len(urls())))

    figures = take_turns({name: functools.partial(measure, x) for name, x in measures.items()}, ROUNDS)
    publish("in-process-steps", ["step", "ns a URL"], [[name, spread(x)] for name, x in figures.items()])


def collisions() -> None:
    count = 97_301
    distinct = list(dict.fromkeys(UrlRules().keys(urls())[0]))[:count]
    rows = []
    for scheme in kernel.SCHEMES:
        with ours(count, hash=scheme) as bloom:
            # One at a time: in a batch, a key is not compared with the bits of those before it.
            wrong = sum(map(bloom.seen, distinct))
            rows.append([f"`{scheme}`", wrong, f"{8 * bloom.stats().size_bytes / count:.1f}"])
    publish("in-process-collisions", ["hash", "collisions", "bits a URL"], rows)


def count_seen(bloom: Filter, keys: Iterable[list[str]]) -> int:
    return sum(bloom.check_many(keys=batch).count(True) for batch in keys)


def false_positives() -> None:
    capacity, probes = 10_000, 2_000_000
    rows = []
    for scheme in kernel.SCHEMES:
        for multiple in (1, 30):
            count = multiple * capacity
            with Filter(capacity=capacity, error_rate=1e-3, hash=scheme) as bloom:
                for batch in batches(count):
                    bloom.seen_many(keys=batch)
                rate = count_seen(bloom, batches(probes, count)) / probes
                forgotten = count - count_seen(bloom, batches(count))
                stats = bloom.stats()
            rates = (f"{rate:.6f}", f"{stats.estimated_error_rate:.6f}")
            rows.append([f"`{scheme}`", f"{multiple}×", stats.layers, *rates, forgotten])
    header = ["hash", "fill", "layers", "false positives", "its own estimate", "false negatives"]
    publish("in-process-errors", header, rows)


def growth() -> None:
    count = LARGE_CAPACITY
    rows = []
    for capacity in (count, count // 1000):
        with ours(capacity) as bloom:
            filling = nanoseconds_each(opaque(bloom), batches(count))
            checks = [
                nanoseconds_each(lambda batch: bloom.check_many(keys=batch), batches(count // 10, first))
                for first in (count // 2, count)
            ]
            wrong = count_seen(bloom, batches(count, count))
            stats = bloom.stats()
        times = [f"{nanoseconds:,.0f}" for nanoseconds in (filling, *checks)]
        rows.append([f"{capacity:,}", stats.layers, f"{8 * stats.size_bytes / count:.1f}", *times, wrong])
    header = ["capacity", "layers", "bits a key", "ns to record", "ns to check, seen", "ns to check, new"]
    publish("in-process-growth", [*header, f"false positives in {count:,}"], rows)


def main() -> None:
    for benchmark in (speed, speed_beyond_the_cache, steps, collisions, false_positives, growth):
        benchmark()
