"""The `aggressive` profile: also merges spellings that usually name the same page. It can lose pages."""

import re

from urlseen.urls.rules import escapes, standard
from urlseen.urls.rules.params import DroppedParams, name_of

TRACKING = DroppedParams(
    "utm_*,gclid,dclid,gbraid,wbraid,srsltid,fbclid,igshid,msclkid,yclid,twclid,ttclid,mc_cid,mc_eid,_ga,_gl,"
    "aspsessionid*,jsessionid,phpsessid,oscsid"
)
_DECODED_IN_PATH = "!$'()*,:@"
_DECODED_IN_QUERY = "!$()*,:@/?"
_WWW = re.compile(r"^(www\.)+(?=.*\.)")
_PORT = re.compile(r":\d+$")


def key(url: str, dropped: DroppedParams) -> str:
    # One step can uncover work for another. Each step repeats itself until it is done, since a turn
    # of this loop for each of 60,000 slashes would take minutes.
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
    return _WWW.sub("", host)


def _decode(part: str, characters: str) -> str:
    return escapes.decode(escapes.STRAY_PERCENT.sub("%25", part), characters)


def _path(path: str) -> str:
    segments = _decode(path, _DECODED_IN_PATH).split("/")[1:]
    while segments:
        last = _without_session(segments.pop())
        # Dropping a session id can leave a dot segment, as in "/a/b/..;jsessionid=1".
        if last == "..":
            del segments[-1:]
        elif last not in ("", "."):
            return "/".join(["", *segments, last])
    return "/"


def _without_session(segment: str) -> str:
    pieces = segment.split(";")
    while len(pieces) > 1 and pieces[-1].lower().startswith("jsessionid="):
        pieces.pop()
    return ";".join(pieces)


def _query(query: str) -> str:
    pieces = _decode(query, _DECODED_IN_QUERY).replace("+", "%20").split("&")
    pieces = [piece if piece.partition("=")[2] else name_of(piece) for piece in pieces]
    return "&".join(sorted(TRACKING.remove_from([piece for piece in pieces if piece]), key=name_of))
