"""Which redirects are followed although their target is seen.

A redirect is filtered like a link, with two exceptions that let cookie gates work. One that leads back
into its own chain is followed. A temporary one to a seen URL is followed as a *probe*: it may lead on,
but a page that it finds is not parsed, because that page has a request of its own.
"""

from scrapy import Request

from urlseen.scrapy.identity import Identity
from urlseen.urls.rules import UrlRules

PERMANENT_REDIRECTS = (301, 308)
PROBE = "_urlseen_probe"
# The keys of the chain's requests that were no probes. No other request will parse those pages.
_OWN_KEYS = "_urlseen_chain"


def is_redirect(replacement: Request, request: Request) -> bool:
    # Spiders copy `response.meta` into new requests, so redirect details alone do not prove a redirect.
    return len(replacement.meta.get("redirect_reasons", ())) > len(request.meta.get("redirect_reasons", ()))


def is_temporary(redirect: Request) -> bool:
    """Say whether any step of the chain may lead elsewhere next time."""
    return any(reason not in PERMANENT_REDIRECTS for reason in redirect.meta["redirect_reasons"])


def extend_chain(redirect: Request, request: Request, identity: Identity, rules: UrlRules) -> bool:
    """Note that `request` has led to `redirect`, and say whether that leads back into its own chain."""
    own = request.meta.get(_OWN_KEYS, [])
    if not request.meta.get(PROBE):
        own = [*own, identity.full_key(request, rules)]
    redirect.meta.pop(PROBE, None)
    redirect.meta[_OWN_KEYS] = own
    return identity.full_key(redirect, rules) in own


def start_chain(request: Request) -> None:
    """Drop what a new request has copied of its parent's chain."""
    request.meta.pop(PROBE, None)
    request.meta.pop(_OWN_KEYS, None)
