"""Says when a result should be doubted, why, and what to try."""

import math

import numpy as np

from urlseen.records.confirming import Confirmed
from urlseen.records.evidence import Evidence
from urlseen.records.table import Ints

# Pairs that score this much may well be duplicates, though the table does not show it.
_DOUBTFUL = 0.37
_CLOSEST = 20
# A smaller table is read at a glance.
_LEAST_ROWS = 50
_MOST_REMOVED = 0.5
_LARGEST_SHARE = 0.05


def on_doubts(sure: Confirmed, likely: Ints) -> list[str]:
    """Name the column that keeps most likely duplicates from being sure, such as the time of the scrape."""
    if sure.labels.max() == likely.max():
        return []
    note = "Likely duplicates were kept: --report lists them, and --merge likely removes them too."
    if sure.obstacle:
        name, share = sure.obstacle
        note += (
            f" The column that blocks most is {name!r}, in {share:.0%} of their pairs. If it says nothing "
            f"of which thing a row is, give --ignore {name!r}."
        )
    return [note]


def on_clusters(labels: Ints, likely: Ints, vague: int, threshold: float, evidence: Evidence) -> list[str]:
    """`vague` counts the rows that were kept apart from an equal one."""
    sizes, rows = np.bincount(labels), len(labels)
    has_none = likely.max() + 1 == rows > 1
    notes = [_why_nothing("duplicates", threshold, evidence)] if has_none else _doubts(evidence)
    if vague:
        notes.append(f"Equal rows kept apart, as they hold too little to be known by: {vague:,}.")
    remedy = "If that is too much, raise --threshold, or compare a column that tells the rows apart."
    if rows >= _LEAST_ROWS and sizes.max() > max(_LARGEST_SHARE * rows, _LEAST_ROWS / 2):
        first = np.argmax(labels == sizes.argmax())
        notes.append(
            f"{sizes.max():,} rows were merged with row {first}: {_why_merged(labels, evidence)} {remedy}"
        )
    elif rows >= _LEAST_ROWS and len(sizes) < (1 - _MOST_REMOVED) * rows:
        share = 1 - len(sizes) / rows
        notes.append(f"{share:.0%} of the rows are duplicates: {_why_merged(labels, evidence)} {remedy}")
    return notes


def on_links(links: int, outbid: int, threshold: float, evidence: Evidence) -> list[str]:
    """`outbid` counts the rows whose match went to a better partner."""
    if not links:
        return [_why_nothing("links", threshold, evidence)]
    notes = _doubts(evidence)
    if outbid:
        notes.append(f"Rows that match one which has a better partner: {outbid:,}. --many links them too.")
    return notes


def _doubts(evidence: Evidence) -> list[str]:
    count = np.count_nonzero(evidence.missed.scores >= _DOUBTFUL)
    if not count:
        return []
    return [
        f"Pairs that were kept apart, as the table cannot tell if they are the same: "
        f"{count:,}. --report shows the nearest."
    ]


def _why_nothing(noun: str, threshold: float, evidence: Evidence) -> str:
    closest = evidence.nearest_missed(_CLOSEST)
    if not closest:
        return f"No {noun}: no two rows have much text in common. Compare columns that name the thing."
    totals = {name: sum(pair.by_column[name] for pair in closest) for name in closest[0].by_column}
    against = min(totals, key=totals.__getitem__)
    advice = f"--threshold {max(math.floor(closest[0].score * 100) / 100, 0.01):g}"
    cause = "share too little that is rare"
    if totals[against] < 0 and len(totals) > 1:
        cause, advice = f"differ most in {against!r}", f"--ignore {against!r} or {advice}"
    return (
        f"No {noun}: the nearest pairs {cause}, and the best scores {closest[0].score:.2f}, under the "
        f"threshold of {threshold:g}. --report shows them; if they are the same, try {advice}."
    )


def _why_merged(labels: Ints, evidence: Evidence) -> str:
    """Name the column that does most to hold the largest cluster together."""
    first, *others = np.flatnonzero(labels == np.bincount(labels).argmax())[:_CLOSEST].tolist()
    pairs = evidence.explain([first] * len(others), others)
    name = max(pairs[0].by_column, key=lambda name: sum(pair.by_column[name] for pair in pairs))
    return f"the largest cluster rests most on {name!r}."
