"""A round's work for one filter, as the fewest calls to `/exchange` that keep its order."""

from collections import defaultdict
from typing import Any

from urlseen.scrapy.endings import Done, Ending, Release
from urlseen.scrapy.intake import Outgoing

Call = dict[str, dict[str, Any]]


def calls_for(batch: list[Outgoing], endings: list[Ending], claim: dict[str, Any] | None) -> list[Call]:
    """The first call enqueues and the last one claims. There are several only for releases that differ."""
    releases: dict[Release, list[Ending]] = defaultdict(list)
    done: list[tuple[Ending, Done]] = []
    for ending in endings:
        if isinstance(ending.terms, Done):
            done.append((ending, ending.terms))
        else:
            releases[ending.terms].append(ending)
    calls: list[Call] = [{"release": _ids(group) | terms._asdict()} for terms, group in releases.items()]
    calls = calls or [{}]
    if batch:
        calls[0]["enqueue"] = _enqueue(batch)
    if done:
        calls[0]["done"] = _ids([ending for ending, _ in done]) | _used(
            again_seconds=[terms.again_seconds for _, terms in done],
            changed=[terms.changed for _, terms in done],
            outcome=[terms.outcome for _, terms in done],
            attempted=[terms.attempted for _, terms in done],
        )
    if claim:
        calls[-1]["claim"] = claim
    return [call for call in calls if call]


def _enqueue(batch: list[Outgoing]) -> dict[str, Any]:
    return {
        "urls": [outgoing.request.url for outgoing in batch],
        "payloads": [outgoing.payload for outgoing in batch],
        "priority": [outgoing.priority for outgoing in batch],
        "force": [outgoing.force for outgoing in batch],
        "delay_seconds": [outgoing.delay_seconds for outgoing in batch],
    } | _used(
        keys=[outgoing.key for outgoing in batch],
        hosts=[outgoing.host for outgoing in batch],
    )


def _ids(endings: list[Ending]) -> dict[str, Any]:
    return {"ids": [x.job.claim.id for x in endings]} | _used(payloads=[x.payload for x in endings])


def _used(**columns: list[Any]) -> dict[str, Any]:
    """Leave out the columns that say nothing, which the server would else go through for each row."""
    return {name: column for name, column in columns.items() if any(x is not None for x in column)}
