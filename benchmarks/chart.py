"""The chart of the headline speeds, drawn from the tables in the docs."""

import re

from matplotlib.figure import Figure

from benchmarks.harness import DOCS, published

PANELS = {
    "http-batches": "Over the network, batches of 1,000",
    "in-process-speed": "In one process",
}
PEERS = ("RedisBloom", "pybloom", "abloom", "aiohttp")
# So slow that they would flatten the other bars. The table has them.
LEFT_OUT = ("for each key", "Python twin")


def draw() -> None:
    tables = [[row for row in published(name) if not any(x in row[0] for x in LEFT_OUT)] for name in PANELS]
    if not all(tables):
        return
    figure = Figure(figsize=(8, 6.5), layout="constrained")
    panels = figure.subplots(len(tables), height_ratios=[len(rows) for rows in tables])
    for panel, title, rows in zip(panels, PANELS.values(), tables, strict=True):
        names = [row[0].replace("`", "") for row in rows]
        times = [[int(x) for x in re.findall(r"\d+", row[1].replace(",", ""))] for row in rows]
        panel.barh(
            names,
            [median for median, _, _ in times],
            xerr=list(zip(*((median - least, most - median) for median, least, most in times), strict=True)),
            color=["#9aa5b1" if name.startswith(PEERS) else "#2f6fde" for name in names],
        )
        panel.set(title=title, xlabel="nanoseconds a URL: median and range; shorter is faster")
        panel.invert_yaxis()
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "benchmarks/chart.png", dpi=110, metadata={"Software": None})
