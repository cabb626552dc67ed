"""How a job's end is told to the queue: done, due again, retried, given back, or parked as failed."""

from typing import NamedTuple

import msgspec

from urlseen.api.limits import MAX_OUTCOME_CHARACTERS
from urlseen.scrapy.jobs import Job
from urlseen.scrapy.options import ADAPTIVE, CHANGED, revisit_of
from urlseen.scrapy.payloads import Payloads, Trail


class Done(NamedTuple):
    again_seconds: float | None = None
    changed: bool | None = None
    outcome: str | None = None
    attempted: bool = True


class Release(NamedTuple):
    """Scrapy counts its own retries, so they use none of the attempts that the queue allows for crashes."""

    error: str | None = None
    fail: bool = False
    attempted: bool = False
    delay_seconds: float = 0
    host_delay_seconds: float = 0
    host_error: bool = False
    again_seconds: float | None = None


class Ending(NamedTuple):
    job: Job
    terms: Done | Release
    # None keeps the entry's payload.
    payload: msgspec.Raw | None = None


class UnstorableSequel(Exception):
    """The job cannot end, because its sequel can be fetched only in this process."""


def needs_rest(job: Job) -> bool:
    """Say whether the job has called its host, yet goes back as unattempted, which costs the host no rest."""
    return bool(job.fetched_at and (job.is_given_back or job.sequel))


def ending_of(job: Job, payloads: Payloads, rest_seconds: float, least_interval: float) -> Ending:
    pause = max(job.pause_seconds, rest_seconds)
    try:
        if job.is_given_back:
            return _given_back(job, payloads, pause)
        if not job.error:
            return _retried(job, payloads, pause) if job.sequel else _done(job, payloads)
    except ValueError as error:
        job.fail(str(error))
    terms = Release(
        job.error, True, True, 0, job.pause_seconds, job.is_host_error, _interval(job, least_interval)
    )
    try:
        return Ending(job, terms, _fresh_payload(job, payloads, job.trail.digest))
    except Exception:  # The original, like any payload, can be anything at all.
        return Ending(job, terms)


def _interval(job: Job, least_interval: float) -> float | None:
    """Return the interval of a request that has failed.

    The queue knows an adaptive one from its first visit on.
    """
    try:
        revisit = revisit_of(job.request)
    except ValueError:
        return None
    if revisit == ADAPTIVE:
        return least_interval if job.claim.visit == 1 else None
    return float(revisit) if revisit else None


def _given_back(job: Job, payloads: Payloads, pause_seconds: float) -> Ending:
    if not job.was_put_off:
        return Ending(job, Release(host_delay_seconds=pause_seconds))
    trail = msgspec.structs.replace(_onward_trail(job, payloads), pauses=job.trail.pauses + 1)
    payload = payloads.write(payloads.read(job.claim), trail, job.claim.url)
    return Ending(
        job, Release(job.setback, host_delay_seconds=pause_seconds, host_error=job.is_host_error), payload
    )


def _retried(job: Job, payloads: Payloads, pause_seconds: float) -> Ending:
    assert job.sequel
    try:
        payload = payloads.write(job.sequel, _onward_trail(job, payloads), job.claim.url)
    except ValueError:
        raise UnstorableSequel from None
    terms = Release(job.setback, delay_seconds=job.backoff_seconds or 0, host_delay_seconds=pause_seconds)
    return Ending(job, terms._replace(host_error=job.is_host_error), payload)


def _done(job: Job, payloads: Payloads) -> Ending:
    revisit = None if job.has_moved else revisit_of(job.request)
    # Scrapy's delay spaces downloads, so what robots.txt or a cache has answered costs the host no rest.
    done = Done(outcome=job.outcome and job.outcome[:MAX_OUTCOME_CHARACTERS], attempted=bool(job.fetched_at))
    if revisit is None:
        return Ending(job, done)
    if revisit != ADAPTIVE:
        return Ending(job, done._replace(again_seconds=float(revisit)), _fresh_payload(job, payloads, None))
    digest = job.digest or job.trail.digest
    changed = job.request.meta.get(CHANGED)
    if changed is None:
        changed = digest is None or digest != job.trail.digest
    return Ending(job, done._replace(changed=bool(changed)), _fresh_payload(job, payloads, digest))


def _onward_trail(job: Job, payloads: Payloads) -> Trail:
    original = job.trail.original or payloads.write(payloads.read(job.claim))
    return msgspec.structs.replace(job.trail, origin=job.origin, original=original)


def _fresh_payload(job: Job, payloads: Payloads, digest: str | None) -> msgspec.Raw | None:
    """Return the payload with which the entry starts afresh, unless it has that already."""
    if job.trail.original is None and digest == job.trail.digest:
        return None
    return payloads.write(payloads.read_original(job.claim), Trail(job.origin, digest=digest))
