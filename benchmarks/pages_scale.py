"""A million pages in one SQLite index: time a page, memory and disk, beside the figures at 100,000."""

import multiprocessing
import random
import resource
import tempfile
import time
from pathlib import Path

from benchmarks.harness import publish
from tests.support.prose import edited, prose
from urlseen import Page
from urlseen.pages import PageIndex
from urlseen.stores.sqlite.index import SqliteIndex

CHECKPOINTS = (100_000, 1_000_000)
WORDS, BATCH, MEASURED, QUERIES = 400, 250, 50_000, 50


def page(number: int) -> Page:
    """Every tenth page is an edited copy of any earlier original."""
    if number % 10 == 9:
        original = random.Random(number).randrange(number) // 10 * 10
        return Page(str(number), edited(prose(original, WORDS), 3, number))
    return Page(str(number), prose(number, WORDS))


def query_milliseconds(pages: PageIndex) -> str:
    start = time.process_time()
    for number in range(0, 10 * QUERIES, 10):
        assert pages.passages(page(number).text)[0].id == str(number)
    return f"{(time.process_time() - start) / QUERIES * 1e3:.0f}"


def fill(passages: bool) -> list[list[str]]:
    table, costs, copies = [], [], 0
    with tempfile.TemporaryDirectory() as folder:
        pages = PageIndex(SqliteIndex(Path(folder, "pages")))
        pages.configure(passages=passages)
        for count in range(BATCH, CHECKPOINTS[-1] + 1, BATCH):
            batch = [page(number) for number in range(count - BATCH, count)]
            start = time.process_time()
            copies += sum(map(bool, pages.seen_many(batch)))
            costs.append(time.process_time() - start)
            if count in CHECKPOINTS:
                row = [
                    f"`passages={passages}`",
                    f"{count:,}",
                    f"{sum(costs[-MEASURED // BATCH :]) / MEASURED * 1e6:,.0f}",
                    f"{sum(costs) / count * 1e6:,.0f}",
                    f"{copies:,}",
                    query_milliseconds(pages) if passages else "",
                    f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}",
                    f"{sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e9:.1f}",
                ]
                print(*row, flush=True)
                table.append(row)
    return table


def main() -> None:
    # A process each, so that each has its own peak of memory.
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        tables = pool.map(fill, [True, False], chunksize=1)
    header = ["", "pages", f"µs a page, last {MEASURED:,}", "µs a page, all", "copies found"]
    header += ["ms for `passages`", "peak memory, MB", "disk, GB"]
    publish("pages-scale", header, [row for table in tables for row in table])
