"""`kill -9` of a process that is filling a growing filter file."""

import random
import tempfile

from benchmarks.harness import publish
from tests.support.kills import kill_a_writer
from urlseen import Filter


def main(kills: int = 200) -> None:
    chance, answered, missing, layers = random.Random(0), 0, 0, []
    for _ in range(kills):
        with tempfile.TemporaryDirectory() as folder:
            # Evenly on a log scale, because the filter grows most often at first.
            urls = kill_a_writer(folder, 10 ** chance.uniform(-2.3, -0.5))
            with Filter(folder, capacity=100, error_rate=1e-9) as reopened:
                answered += len(urls)
                missing += sum(
                    reopened.check_many(urls[n : n + 1000]).count(False) for n in range(0, len(urls), 1000)
                )
                layers.append(reopened.stats().layers)
    row = [kills, len(layers), f"{min(layers)}–{max(layers)}", f"{answered:,}", missing]
    publish("kills", ["kills", "files opened", "layers at the kill", "URLs answered", "missing"], [row])
