"""Who may use the server: the holders of its tokens, and never a web page from elsewhere."""

import base64
import contextlib
import functools
import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import hdrs, web

from urlseen_service.http.config import Config
from urlseen_service.http.failures import Refusal

# What the worker token may do besides reading. A route that is added later is closed to it until listed.
_CRAWLING = {
    *(("POST", path) for path in ("/seen", "/check", "/exchange", "/claim", "/done", "/release", "/extend")),
    *(("POST", f"/{kind}/{verb}") for kind in ("pages", "records") for verb in ("seen", "check")),
    ("POST", "/pages/passages"),
    ("PUT", "/hosts/{host}"),  # Only to suggest.
}
_BY_WORKER = web.RequestKey("by_worker", bool)


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def is_operator(request: web.Request) -> bool:
    return not request.get(_BY_WORKER)


def require_operator(request: web.Request, action: str) -> None:
    """Refuse a request that came with the worker token."""
    if not is_operator(request):
        raise Refusal(403, "forbidden", f"the worker token may not {action}; that takes the server's --token")


class Access:
    def __init__(self, config: Config) -> None:
        self._token = _as_bytes(config.token or "")
        self._worker_token = _as_bytes(config.worker_token or "")
        self._checks_host = is_loopback(config.host)
        self._allowed = {host.lower() for host in config.allow_hosts}
        self._is_ours = functools.lru_cache(maxsize=64)(self._names_this_machine)

    def check(self, request: web.Request, needs_token: bool) -> None:
        headers = request.headers
        host = headers.get(hdrs.HOST, "localhost")
        # A page can point a name of its own at 127.0.0.1, and then be of the same origin as we are.
        if self._checks_host and not self._is_ours(host):
            raise Refusal(
                403,
                "foreign_host",
                f"this server answers to localhost only, not to {host[:80]!r}; add names with --allow-host",
            )
        origin = headers.get(hdrs.ORIGIN)
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            _require_same_origin(request)
        if self._token and needs_token:
            self._check_token(request)

    def _check_token(self, request: web.Request) -> None:
        offered = _offered_token(request)
        if hmac.compare_digest(offered, self._token):
            return
        if not (self._worker_token and hmac.compare_digest(offered, self._worker_token)):
            raise _unauthorized(request, bool(offered))
        request[_BY_WORKER] = True
        resource = request.match_info.route.resource
        route = (request.method, resource.canonical if resource else "")
        if request.method not in ("GET", "HEAD") and route not in _CRAWLING:
            require_operator(request, f"use {' '.join(route)}")

    def _names_this_machine(self, host: str) -> bool:
        with contextlib.suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return is_loopback(name) or name in self._allowed
        return False


def _require_same_origin(request: web.Request) -> None:
    # A proxy may have rewritten Host. Over TLS the browser itself says where the page is from, and no
    # page can set that header (W3C, Fetch Metadata).
    if request.headers.get("Sec-Fetch-Site") != "same-origin":
        raise Refusal(
            403,
            "foreign_origin",
            "a web page from another origin may not use this server; a proxy without TLS must pass Host on",
        )


def _unauthorized(request: web.Request, has_offered: bool) -> Refusal:
    # At a Basic challenge a browser opens a prompt of its own, and the status page has a form.
    is_page = "X-Requested-With" in request.headers
    challenge = "Bearer" if is_page else 'Basic realm="urlseen: any user name, and the token as password"'
    advice = "send the server's token as `Authorization: Bearer TOKEN`"
    message = f"wrong token; {advice}" if has_offered else advice
    return Refusal(401, "unauthorized", message, {hdrs.WWW_AUTHENTICATE: challenge})


def _offered_token(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return _as_bytes(value) if scheme.lower() == "bearer" else b""


def _as_bytes(token: str) -> bytes:
    # A secret that was read from a file often ends in a line feed, which no header can carry.
    return token.strip().encode(errors="surrogateescape")
