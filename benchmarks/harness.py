"""What every benchmark shares: where the data is, timing beside a peer, and writing tables into the docs."""

import gzip
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def data_folder() -> Path:
    """Return the folder of public data sets, which docs/benchmarks.md describes."""
    if "URLSEEN_BENCH_DATA" not in os.environ:
        sys.exit("Set URLSEEN_BENCH_DATA to the folder of data sets; docs/benchmarks.md says what it holds.")
    return Path(os.environ["URLSEEN_BENCH_DATA"])


def real_urls() -> list[str]:
    return gzip.decompress((data_folder() / "urls/urls.txt.gz").read_bytes()).decode().split("\n")[:-1]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def take_turns(contenders: Mapping[str, Callable[[], float]], rounds: int = 5) -> dict[str, list[float]]:
    """Collect each contender's figure once a round, so that a noisy minute hits all of them alike."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            figures[name].append(measure())
    return figures


def spread(values: Sequence[float], form: str = ",.0f") -> str:
    """Return "median (least–most)"."""
    return f"{statistics.median(values):{form}} ({min(values):{form}}–{max(values):{form}})"


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


def publish(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, and put it between `<!-- table NAME -->` and `<!-- end -->` in the docs."""
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    table += f"\n\nMeasured on: {hardware()}."
    print(f"\n{name}\n{table}", flush=True)
    for page in DOCS.rglob("*.md"):
        text, found = _place(name).subn(lambda marks: f"{marks[1]}{table}\n{marks[3]}", page.read_text())
        if found:
            page.write_text(text)


def published(name: str) -> list[list[str]]:
    """Return the rows of a table as it stands in the docs."""
    texts = (found[2] for page in DOCS.rglob("*.md") if (found := _place(name).search(page.read_text())))
    return [line[2:-2].split(" | ") for line in next(texts, "").splitlines() if line.startswith("|")][2:]


def _place(name: str) -> re.Pattern[str]:
    return re.compile(rf"(<!-- table {re.escape(name)} -->\n)(.*?)(<!-- end -->)", re.DOTALL)
