"""Prometheus metrics. Counters add up over the workers; the filters' gauges are read from the store."""

import os
import time
from collections.abc import Callable, Container, Iterable, Iterator

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Histogram, multiprocess
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from urlseen import Stats
from urlseen.api.messages import Seen
from urlseen.core.recording import seen_in_json

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

_IS_SHARED = "PROMETHEUS_MULTIPROC_DIR" in os.environ
_ANSWERS = ("new", "seen", "invalid")
_counters: dict[str, list[Counter]] = {}
_OWN = CollectorRegistry()
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
REQUEST_SECONDS = Histogram(
    "urlseen_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=_OWN
)
FAILURES = Counter("urlseen_failures", "Requests answered 4xx or 5xx.", ["route", "status"], registry=_OWN)
_URLS = Counter("urlseen_urls", "URLs sent to /seen, by their answer.", ["filter", "answer"], registry=_OWN)


def _age(moment: float | None) -> float | None:
    return None if moment is None else time.time() - moment


_GAUGES: dict[str, tuple[str, Callable[[Stats], float | None]]] = {
    "recorded_urls": ("URLs recorded.", lambda x: x.count),
    "kept_pages": ("Pages kept to be compared with.", lambda x: x.pages),
    "kept_records": ("Records kept to be compared with.", lambda x: x.records),
    "capacity": ("URLs that the filter was sized for.", lambda x: x.capacity),
    "fill_ratio": ("How full the present layers are.", lambda x: x.fill),
    "grows": ("1 if the filter adds a layer when it is full.", lambda x: x.grow),
    "error_rate": ("The promised false-positive rate.", lambda x: x.error_rate),
    "estimated_error_rate": ("The false-positive rate now.", lambda x: x.estimated_error_rate),
    "size_bytes": ("Bytes in the layers.", lambda x: x.size_bytes),
    "layers": ("Layers.", lambda x: x.layers),
    "queue_pending": ("URLs waiting for a worker.", lambda x: x.queue.pending),
    "queue_claimed": ("URLs with a worker.", lambda x: x.queue.claimed),
    "queue_failed": ("URLs parked as failed.", lambda x: x.queue.failed),
    "queue_scheduled": (
        "URLs that are finished, and wait for their next visit.",
        lambda x: x.queue.scheduled,
    ),
    "queue_held": ("URLs of hosts that are paused or over their budget.", lambda x: x.queue.held),
    "queue_oldest_seconds": (
        "Time since the oldest unfinished URL came due.",
        lambda x: x.queue.oldest_seconds or 0,
    ),
    "sync_age_seconds": ("Time since the filter file was synced.", lambda x: _age(x.last_sync)),
    "snapshot_age_seconds": ("Time since the last snapshot began.", lambda x: _age(x.last_snapshot)),
}


def count_answers(name: str, answer: Seen) -> None:
    new, seen, invalid = _answer_counters(name)
    if isinstance(answer.seen, bool):
        (seen if answer.seen else new).inc()
        return
    text = seen_in_json(answer)
    for counter, initial in ((new, b"f"), (seen, b"t")):
        if initial in text:
            counter.inc(text.count(initial))
    if answer.errors:
        invalid.inc(len(answer.errors))


def _answer_counters(name: str) -> list[Counter]:
    if name not in _counters:
        _counters[name] = [_URLS.labels(name, answer) for answer in _ANSWERS]
    return _counters[name]


def forget_all_but(names: Container[str]) -> None:
    for name in [name for name in _counters if name not in names]:
        del _counters[name]
        for answer in () if _IS_SHARED else _ANSWERS:
            _URLS.remove(name, answer)


class _Counters(Collector):
    """Leaves out deleted filters, since the files that workers share cannot forget a series."""

    def __init__(self, names: Container[str]) -> None:
        self._names = names

    def collect(self) -> Iterator[Metric]:
        source = multiprocess.MultiProcessCollector(None) if _IS_SHARED else _OWN  # type: ignore[no-untyped-call]
        for metric in source.collect():
            metric.samples = [
                x for x in metric.samples if "filter" not in x.labels or x.labels["filter"] in self._names
            ]
            yield metric


class _Filters(Collector):
    def __init__(self, stats: list[Stats], broken: Iterable[str]) -> None:
        self._stats, self._broken = stats, broken

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("urlseen_up", "1 if the filter can be read.", labels=["filter"])
        for name, value in ({x.name: 1 for x in self._stats} | dict.fromkeys(self._broken, 0)).items():
            up.add_metric([name], value)
        yield up
        done = CounterMetricFamily("urlseen_queue_done", "Visits finished.", labels=["filter"])
        for stats in self._stats:
            done.add_metric([stats.name], stats.queue.done)
        yield done
        for name, (meaning, read) in _GAUGES.items():
            family = GaugeMetricFamily(f"urlseen_{name}", meaning, labels=["filter"])
            for stats in self._stats:
                if (reading := read(stats)) is not None:
                    family.add_metric([stats.name], reading)
            yield family


def render(stats: list[Stats], broken: list[str]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Filters(stats, broken))
    registry.register(_Counters({*(x.name for x in stats), *broken}))
    return prometheus_client.generate_latest(registry)
