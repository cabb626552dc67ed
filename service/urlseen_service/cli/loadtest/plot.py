"""The false-positive rate against the filter's fill, as a picture."""

from typing import BinaryIO

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from urlseen_service.cli.loadtest.report import Report

_BLUE, _GREY, _RED = "#1f5fa8", "#707070", "#b3261e"


def draw(report: Report, file: BinaryIO, file_format: str) -> None:
    stats = report.filter
    figure = Figure(figsize=(8, 5), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.axhline(stats.error_rate, color=_RED, label=f"promised: at most {stats.error_rate:g}")

    fills = [point.count / stats.capacity for point in report.curve]
    rates = [point.measured for point in report.curve]
    estimates = [point.estimated_error_rate for point in report.curve]
    axes.plot(fills, estimates, ".--", color=_GREY, label="the filter's own estimate")
    axes.errorbar(
        fills,
        [rate.rate for rate in rates],
        [[rate.rate - rate.low for rate in rates], [rate.high - rate.rate for rate in rates]],
        fmt="o",
        color=_BLUE,
        capsize=3,
        clip_on=False,
        label=f"measured, with its {report.confidence:.0%} interval",
    )

    axes.set_title(f"False positives as the filter fills: {report.verdict}")
    axes.set_xlabel(f"URLs recorded, as a share of the capacity of {stats.capacity:,}")
    axes.set_ylabel("share of new URLs called seen")
    axes.set_xlim(0, 1.05 * max(1, *fills))
    axes.set_ylim(0, 1.1 * max(stats.error_rate, *estimates, *(rate.high for rate in rates)))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(file, format=file_format)
