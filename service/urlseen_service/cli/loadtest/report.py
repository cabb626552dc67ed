"""What a load test found, as JSON and as text."""

import msgspec

from urlseen import Stats
from urlseen_service.cli.loadtest.rates import CONFIDENCE, Rate, Verdict, fewest_probes
from urlseen_service.cli.loadtest.traffic import Speed


class Point(msgspec.Struct, frozen=True):
    count: int
    estimated_error_rate: float
    measured: Rate


class Report(msgspec.Struct, frozen=True):
    verdict: Verdict
    filter: Stats
    speed: dict[str, Speed]
    false_negatives: int | None
    false_positives: Rate
    false_positives_while_filling: Rate | None
    confidence: float
    curve: list[Point]

    @classmethod
    def of(
        cls,
        stats: Stats,
        speed: dict[str, Speed],
        curve: list[Point],
        while_filling: Rate | None,
        false_negatives: int | None,
    ) -> "Report":
        at_end = curve[-1].measured
        verdict = at_end.verdict(stats.error_rate)
        if false_negatives or (while_filling and while_filling.verdict(stats.error_rate) == "broken"):
            verdict = "broken"
        return cls(verdict, stats, speed, false_negatives, at_end, while_filling, CONFIDENCE, curve)

    def as_text(self) -> str:
        stats = self.filter
        layers = "1 layer" if stats.layers == 1 else f"{stats.layers} layers"
        rows = [
            (
                "filter",
                f"{stats.count:,} URLs, capacity {stats.capacity:,}, {layers}, {stats.size_bytes:,} bytes, "
                f"{stats.hash}, {stats.kernel} kernel",
            ),
            *[(route, _speed_text(speed)) for route, speed in self.speed.items()],
            (
                "false negatives",
                "not measured" if self.false_negatives is None else f"{self.false_negatives:,}",
            ),
            ("false positives", _rate_text(self.false_positives)),
        ]
        if self.false_positives_while_filling:
            rows.append(("  while filling", _rate_text(self.false_positives_while_filling)))
        rows += [("  promised", f"at most {stats.error_rate:g}"), ("verdict", self._verdict_text())]
        return "\n".join(f"{label:<17}{text}" for label, text in rows)

    def _verdict_text(self) -> str:
        if self.false_negatives:
            return "BROKEN: the filter forgot URLs that it had recorded"
        if self.verdict == "broken":
            return "BROKEN: the false-positive rate is above the promise"
        if self.verdict == "kept":
            return "kept: the false-positive rate is within the promise"
        needed = max(fewest_probes(self.filter.error_rate), 4 * self.false_positives.asked)
        return f"inconclusive: the sample is too small to tell; try --probes {needed:,} or more"


def _speed_text(speed: Speed) -> str:
    return (
        f"{speed.urls_per_second:,.0f} URLs/s; ms a request: p50 {speed.p50_ms:.2f}, p90 {speed.p90_ms:.2f}, "
        f"p99 {speed.p99_ms:.2f}, max {speed.max_ms:.2f}"
    )


def _rate_text(rate: Rate) -> str:
    interval = f"{CONFIDENCE:.0%} interval {rate.low:.3g} to {rate.high:.3g}"
    return f"{rate.rate:.3g} ({rate.wrong:,} of {rate.asked:,}; {interval})"
