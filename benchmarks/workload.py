"""Any number of URLs made from the real ones, and what the speed benchmarks read about a process."""

import functools
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import real_urls

BATCH = 1000

urls = functools.cache(real_urls)


def batches(count: int, first: int = 0, size: int = BATCH) -> Iterator[list[str]]:
    """Yield the real URLs, then the same again under numbered subdomains.

    They are new strings, as a crawler's are, so Python has cached neither their hashes nor their UTF-8.
    """
    real = urls()
    for start in range(first, first + count, size):
        places = (divmod(n, len(real)) for n in range(start, min(start + size, first + count)))
        lines = (real[i].replace("://", f"://n{turn}.", 1) if turn else real[i] for turn, i in places)
        yield "\n".join(lines).split("\n")


def ratio(above: Sequence[float], below: Sequence[float]) -> float:
    """Return the median of the ratios within each round."""
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def cpu_seconds(pid: int) -> float:
    """Return the user and system time of a process's threads."""
    return sum(int(x.read_text().split()[0]) for x in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def megabytes(pid: int, field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
