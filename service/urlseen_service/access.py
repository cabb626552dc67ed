"""Who may use the server: the holder of the token, and never a web page from elsewhere."""

import base64
import contextlib
import functools
import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import hdrs, web

from urlseen_service.config import Config
from urlseen_service.failures import Refusal


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Access:
    def __init__(self, config: Config) -> None:
        self._token = config.token.encode() if config.token else None
        self._checks_host = is_loopback(config.host)
        self._allowed = {host.lower() for host in config.allow_hosts}
        self._is_ours = functools.lru_cache(maxsize=64)(self._names_this_machine)

    def check(self, request: web.Request, needs_token: bool) -> None:
        headers = request.headers
        host = headers.get(hdrs.HOST, "localhost")
        # A page can point a name of its own at 127.0.0.1, and then be of the same origin as we are.
        if self._checks_host and not self._is_ours(host):
            raise Refusal(
                403, "foreign_host", "this server answers to localhost only; add names with --allow-host"
            )
        origin = headers.get(hdrs.ORIGIN)
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            raise Refusal(403, "foreign_origin", "a web page from another origin may not use this server")
        if self._token and needs_token and not hmac.compare_digest(_offered_token(request), self._token):
            raise Refusal(
                401,
                "unauthorized",
                "send the server's token as `Authorization: Bearer TOKEN`; in a browser, as the password",
                {"WWW-Authenticate": 'Basic realm="urlseen: any user name, and the token as password"'},
            )

    def _names_this_machine(self, host: str) -> bool:
        with contextlib.suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return is_loopback(name) or name in self._allowed
        return False


def _offered_token(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode(errors="surrogateescape") if scheme.lower() == "bearer" else b""
