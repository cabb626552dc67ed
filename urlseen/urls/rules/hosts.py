"""The host of a URL, spelt as the URL rules spell it: lower case, Punycode, no port or final dot."""

import functools
import re

from urlseen.urls.rules import standard
from urlseen.urls.rules.params import DroppedParams
from urlseen_bloom.errors import InvalidInput

DEFAULTS = "*"
"""The host that holds a filter's defaults."""
GROUP = "*."
"""Before a domain, it stands for that domain and all below it."""

_MAX_CHARACTERS = 255
_PLAIN = re.compile(r"https?://([a-z][a-z0-9.-]{0,229}\.[a-z]{2,24})(?:[/?#]|\Z)")
_AUTHORITY = re.compile(r"[\x00-\x20]*(?:https?:[/\\]*|[\w+.-]+://)([^/\\?#]{1,4000})", re.IGNORECASE)
_NOT_IN_A_NAME = re.compile(r"[\x00-\x20/\\?#@*]")
_IGNORED = dict.fromkeys(b"\t\n\r")  # by browsers, anywhere in a URL
_NO_PARAMS = DroppedParams(())


def host_of(url: str) -> str:
    """Return a URL's host, whatever its scheme, or "" if it has none that is valid."""
    if plain := _PLAIN.match(url):
        return plain[1]
    authority = _AUTHORITY.match(url.translate(_IGNORED))
    return _spelt(authority[1]) if authority else ""


def host_name(text: str) -> str:
    """Return a host that a user gave, with or without a port, as the queue spells it."""
    if text in ("", DEFAULTS):
        return text
    if text.startswith((GROUP, ".")):
        domain = text.removeprefix("*")[1:]
        name = "" if domain[:1] in ("", ".", "*") else host_name(domain)
        if not name or is_address(name):
            raise InvalidInput(
                f"{standard.quoted(text)} is not a group of hosts; write one as *.example.org", "invalid_host"
            )
        return GROUP + name
    is_bare_ipv6 = text.count(":") > 1 and not text.startswith("[")
    name = "" if _NOT_IN_A_NAME.search(text) else _spelt(f"[{text}]" if is_bare_ipv6 else text)
    if not name:
        raise InvalidInput(
            f"{standard.quoted(text)} is not a host; give a name such as example.org, with no scheme or path",
            "invalid_host",
        )
    return name


def is_address(name: str) -> bool:
    return ":" in name or name.rpartition(".")[2].isdigit()


@functools.lru_cache(maxsize=4096)
def _spelt(authority: str) -> str:
    try:
        host = standard.parts(f"http://{authority}/", _NO_PARAMS).authority.rpartition("@")[2]
    except InvalidInput:
        return ""
    host = host[1 : host.index("]")] if host.startswith("[") else host.partition(":")[0].removesuffix(".")
    return host if len(host) <= _MAX_CHARACTERS and not host.startswith(DEFAULTS) else ""
