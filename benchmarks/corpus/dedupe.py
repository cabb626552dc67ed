"""`urlseen pages dedupe` from shards to shards: beside datatrove, and with more cores and documents."""

import contextlib
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus.documents import SHARD_DOCUMENTS, judge, kept_in, write_shard
from benchmarks.harness import publish, spread

DOCUMENTS, SMALL, LARGE = 200_000, 100_000, 1_000_000
CORES, ROUNDS = 2, 3
THRESHOLD, LENIENT = 0.8, 0.7
TIME = ["/usr/bin/time", "--format=%e %M"]
_POLL_SECONDS = 0.25


class Crawl(NamedTuple):
    folder: Path
    documents: int
    text_bytes: int


class Run(NamedTuple):
    seconds: float
    memory_bytes: int  # of the largest process
    work_bytes: int  # at its largest


@contextlib.contextmanager
def generated(documents: int) -> Iterator[Crawl]:
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.Pool() as pool:
        (folder := Path(scratch, "crawl")).mkdir()
        sizes = pool.map(partial(write_shard, folder, documents), range(documents // SHARD_DOCUMENTS))
        yield Crawl(folder, documents, sum(sizes))


def measure(crawl: Crawl, arguments: Sequence[str], cores: int) -> Run:
    """Run a module beside the crawl, where it writes `out` and `work`."""
    here, work_bytes = crawl.folder.parent, 0
    for name in ("out", "work"):
        shutil.rmtree(here / name, ignore_errors=True)
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = [*TIME, "taskset", "--cpu-list", chosen, sys.executable, "-m", *arguments]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "HF_HUB_OFFLINE": "1"}
    with (here / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=here, env=environment, stderr=log)
        while process.returncode is None:
            with contextlib.suppress(FileNotFoundError):
                work_bytes = max(work_bytes, sum(path.stat().st_size for path in (here / "work").rglob("*")))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
    said = (here / "log").read_text()
    assert process.returncode == 0, said[-2000:]
    seconds, kilobytes = said.split()[-2:]
    return Run(float(seconds), int(kilobytes) * 1024, work_bytes)


def ours(crawl: Crawl, cores: int = CORES) -> Run:
    flags = ["--output-dir", "out", "--work-dir", "work"]
    return measure(crawl, ["urlseen_service", "pages", "dedupe", "crawl", *flags], cores)


def datatrove(crawl: Crawl) -> Run:
    return measure(crawl, ["benchmarks.corpus.peer", "crawl", "out", "work", str(CORES)], CORES)


def accuracy(crawl: Crawl) -> list[str]:
    counts = judge(crawl.documents, kept_in(crawl.folder.parent / "out"), THRESHOLD, LENIENT)
    right, dropped = counts["right"], counts["dropped"]
    shares = right / dropped, right / (right + counts["missed"])
    return [f"{dropped:,}", *(f"{share:.4f}" for share in shares), f"{dropped - counts['nearly right']:,}"]


def beside_datatrove() -> None:
    rows = []
    with generated(DOCUMENTS) as crawl:
        for name, contender in (("datatrove", datatrove), ("urlseen", ours)):
            seconds = contender(crawl).seconds
            written = sum(path.stat().st_size for path in (crawl.folder.parent / "out").iterdir())
            rows.append((name, seconds, f"{written / 1e6:.0f}", *accuracy(crawl)))
    header = [
        "",
        "seconds",
        "speed",
        "output, MB",
        "dropped",
        "precision",
        "recall",
        f"dropped below {LENIENT}",
    ]
    table = [[name, f"{seconds:.1f}", f"{rows[0][1] / seconds:.1f}×", *rest] for name, seconds, *rest in rows]
    publish("corpus-datatrove", header, reversed(table))


def scale() -> None:
    with generated(SMALL) as small:
        one, two = zip(*((ours(small, 1), ours(small)) for _ in range(ROUNDS)), strict=True)
    with generated(LARGE) as large:
        results = [(small, 1, one), (small, CORES, two)]
        results += [(large, cores, (ours(large, cores),)) for cores in (1, CORES)]

    def microseconds(crawl: Crawl, runs: Sequence[Run]) -> float:
        return statistics.median(run.seconds for run in runs) / crawl.documents * 1e6

    table = [
        [
            f"{crawl.documents:,}",
            cores,
            spread([run.seconds for run in runs], ".1f") if runs[1:] else f"{runs[0].seconds:.1f}",
            f"{microseconds(crawl, runs):.0f}",
            f"{microseconds(crawl, runs) / microseconds(small, two):.2f}×",
            f"{max(run.memory_bytes for run in runs) / 1e6:.0f}",
            f"{max(run.work_bytes for run in runs) / crawl.text_bytes:.0%}",
        ]
        for crawl, cores, runs in results
    ]
    header = ["documents", "cores", "seconds", "µs a document", "against the second row"]
    publish("corpus-scale", [*header, "largest process, MB", "work folder, of the text"], table)
