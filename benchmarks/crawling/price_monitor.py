"""A month of a price monitor, on short days."""

import tempfile
from pathlib import Path

from benchmarks.harness import publish
from tests.support.price_monitor import simulate


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        month = simulate(Path(folder), shops=20, days=30, day_seconds=5)
    header = ["calls", "only in the log", "only at the shops", "calls under the delay"]
    header += ["longest gap, days", "live products without a schedule"]
    row = [f"{month.calls:,}", month.only_in_log, month.only_at_shops, month.early_calls]
    publish("price-monitor", header, [[*row, f"{month.longest_gap:.2f}", month.forgotten]])
