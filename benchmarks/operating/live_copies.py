"""`cp` and `rsync` of a filter file while a server fills and grows it."""

import subprocess
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.harness import publish
from benchmarks.workload import batches
from tests.support.processes import Server
from urlseen import Filter, UrlseenError

FILTERS = 5
COPIES_OF_EACH = 10
URLS_BETWEEN_COPIES = 500


class Writer(threading.Thread):
    def __init__(self, server: Server) -> None:
        super().__init__()
        self.server, self.acknowledged, self.stop = server, [], threading.Event()

    def run(self) -> None:
        for batch in batches(10**9, size=100):
            self.server.post("/seen", {"keys": batch})
            self.acknowledged += batch
            if self.stop.is_set():
                return


def copy_live(program: str, folder: Path) -> list[tuple[Path, list[str], bool]]:
    """Return each copy, the URLs answered before it began, and whether the filter grew meanwhile."""
    copies, live = [], folder / "live/default.bloom"
    with Server("--store", live.parent, "--capacity", 100) as server:
        writer = Writer(server)
        writer.start()
        for number in range(COPIES_OF_EACH):
            while len(writer.acknowledged) < number * URLS_BETWEEN_COPIES:
                time.sleep(0.001)
            earlier, size = writer.acknowledged[:], live.stat().st_size
            subprocess.run([program, live, copy := folder / f"{number}.bloom"], check=True)
            copies.append((copy, earlier, live.stat().st_size != size))
        writer.stop.set()
        writer.join()
    return copies


def row(program: str) -> list[object]:
    taken = grew = opened = checked = missing = 0
    for _ in range(FILTERS):
        with tempfile.TemporaryDirectory() as folder:
            for path, earlier, has_grown in copy_live(program, Path(folder)):
                taken, grew = taken + 1, grew + has_grown
                try:
                    with Filter(path, create=False) as copy:
                        missing += copy.check_many(keys=earlier).count(False)
                except UrlseenError as error:
                    print(error)
                else:
                    opened, checked = opened + 1, checked + len(earlier)
    return [f"`{program}`", taken, grew, opened, f"{checked:,}", missing]


def main() -> None:
    header = ["program", "copies", "the filter grew meanwhile", "opened", "earlier URLs checked", "missing"]
    publish("live-copies", header, [row("cp"), row("rsync")])
