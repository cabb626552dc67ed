"""The `aggressive` profile: also merges spellings that usually name the same page. It can lose pages."""

import re

from urlseen.rules import escapes, standard
from urlseen.rules.params import DroppedParams, name_of

TRACKING = DroppedParams(
    "utm_*,gclid,dclid,gbraid,wbraid,srsltid,fbclid,igshid,msclkid,yclid,twclid,ttclid,mc_cid,mc_eid,_ga,_gl,"
    "aspsessionid*,jsessionid,phpsessid,oscsid"
)
_DECODED_IN_PATH = "!$'()*,:@"
_DECODED_IN_QUERY = "!$()*,:@/?"
_PORT = re.compile(r":\d+$")
_SESSION = re.compile(";jsessionid=[^/;]*$", re.IGNORECASE)


def key(url: str, dropped: DroppedParams) -> str:
    # One step can uncover work for another, as in "/a/..;jsessionid=1".
    while (simpler := _simplify(standard.parts(url, dropped)).joined()) != url:
        url = simpler
    return url


def _simplify(parts: standard.Parts) -> standard.Parts:
    address = parts.authority.rpartition("@")[2]
    port = shown[0] if (shown := _PORT.search(address)) else ""
    return standard.Parts(
        parts.scheme if port else "https",
        _host(address.removesuffix(port)) + port,
        _path(parts.path),
        _query(parts.query),
        parts.fragment if parts.fragment.startswith(("!", "/")) else "",
    )


def _host(host: str) -> str:
    if host.endswith(".") and host[-2:-1] not in ("", "."):
        host = host[:-1]
    return host[4:] if host.startswith("www.") and "." in host[4:] else host


def _decode(part: str, characters: str) -> str:
    return escapes.decode(escapes.STRAY_PERCENT.sub("%25", part), characters)


def _path(path: str) -> str:
    return _SESSION.sub("", _decode(path, _DECODED_IN_PATH)).removesuffix("/") or "/"


def _query(query: str) -> str:
    pieces = _decode(query, _DECODED_IN_QUERY).replace("+", "%20").split("&")
    pieces = [piece if piece.partition("=")[2] else name_of(piece) for piece in pieces]
    return "&".join(sorted(TRACKING.remove_from([piece for piece in pieces if piece]), key=name_of))
