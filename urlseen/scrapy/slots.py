"""Scrapy's download slots as the queue's hosts."""

import contextlib
import functools
import hashlib

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

from urlseen.scrapy.jobs import Job
from urlseen.urls.rules.hosts import GROUP, host_name, host_of
from urlseen_bloom.errors import InvalidInput

SLOT = "download_slot"


@functools.lru_cache(maxsize=4096)
def host_for(slot: object) -> str:
    """Return the host that stands for a slot, whose name may be anything."""
    name = str(slot)
    # The queue would drop a port, and so merge slots such as two proxies on one machine.
    if not name.startswith(("*", ".")) and name.count(":") != 1:
        with contextlib.suppress(InvalidInput):
            return host_name(name)
    return "slot-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


def group_of(request: Request, parent: Job | None) -> str | None:
    """Return the host under which to queue a request, if the spider has chosen another than its own."""
    slot = request.meta.get(SLOT)
    # The downloader notes each request's host under this key, and copies of `meta` take that along.
    if slot is None or slot == urlparse_cached(request).hostname:
        return None
    if parent and slot == parent.request.meta.get(SLOT) and host_for(slot) != _group(parent):
        return None
    return host_for(slot)


def is_on_claimed_host(job: Job) -> bool:
    """Say whether the job's claim covers its request, which a redirect may have taken to another host."""
    host = host_of(job.request.url)
    is_in_group = job.claim.host.startswith(GROUP) and f".{host}".endswith(job.claim.host[1:])
    return job.request.url == job.claim.url or bool(_group(job)) or host == job.claim.host or is_in_group


def own_host(job: Job) -> str:
    """Return the job's host as its request was queued, which an operator may have put into a group."""
    return host_of(job.claim.url) if job.claim.host.startswith(GROUP) else job.claim.host


def _group(job: Job) -> str | None:
    return None if own_host(job) == host_of(job.claim.url) else job.claim.host
