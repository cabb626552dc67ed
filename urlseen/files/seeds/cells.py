"""What a line or a cell must look like to hold a URL, and how URLs are handed on."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from urlseen.files.opening import Reading

_URL = re.compile(r"\s*https?://", re.I)
_DOMAIN = re.compile(
    r"\s*((?:[\w-]{1,63}\.){1,20}[^\W\d_][\w-]{1,62}\.?|\d{1,3}(?:\.\d{1,3}){3})(:\d{1,5})?(?=[/?\s]|$)"
)
# Only a column's usual names: any other first line may be a mistyped URL, which must be reported.
_NAME = re.compile(r'"?(?:\w{1,40}[ _])?(?:url|uri|link|href|loc|address)(?:e?s)?"?', re.I)
_DOMAIN_NAME = re.compile(r'"?(?:domain|host|site|website)(?:[ _]?name)?s?"?', re.I)
_END = re.compile(r"\t(?!\s*https?://)|\s#", re.I)
# No host holds a separator. Past the `?`, a separator may join URLs that are only a parameter.
_RUNS_ON = re.compile(r"\s*\w+://(?:[^/?#]*[,;|]|[^?]*[,;|]https?://)|.*\shttps?://", re.I)
_SPACE = re.compile(r"\s")


class Seeds(NamedTuple):
    """Some URLs of a file, which are yet to be checked. A blank one stands for a line that has none."""

    urls: Sequence[str] = ()
    lines: Sequence[int] = ()  # of each URL, or its row in a format without lines; from 1
    faults: Mapping[int, str] = {}  # why these lines were left out
    sheet: str = ""
    entries: Sequence[dict[str, Any]] = ()  # of each URL, if `queue list --json` wrote the file
    note: str = ""  # about a part of the file that gives no URL


class Unclear(Exception):
    """It cannot be told where a line's URL ends."""


def is_url(text: str, reading: Reading) -> bool:
    return bool(_URL.match(text)) or (reading.domains and is_domain(text))


def is_domain(text: str) -> bool:
    return bool(_DOMAIN.match(text))


def is_name(text: str, reading: Reading) -> bool:
    """Tell whether this is what a column of URLs is usually called."""
    return bool(_NAME.fullmatch(text.strip()) or (reading.domains and _DOMAIN_NAME.fullmatch(text.strip())))


def url_in(text: str, reading: Reading, is_cell: bool) -> str:
    """Return the URL that starts a line or a cell, or all the text if there is none.

    In a cell a space is part of the URL. In a line it may as well come before a note.
    """
    text = text.strip()
    if reading.domains and (domain := _DOMAIN.match(text)):
        rest = text[domain.end() :]
        text = f"https://{domain[0]}{'' if rest.startswith('/') else '/'}{rest}"
    if reading.whole_lines or not _URL.match(text):
        return text
    url = _END.split(text, 1)[0].rstrip()
    if _RUNS_ON.match(url):
        raise Unclear("more follows the URL; give a URL a line, or name a table's --delimiter")
    if not is_cell and _SPACE.search(url):
        raise Unclear(
            "a space follows or is inside the URL; give --delimiter space to end it there, or --whole-lines"
        )
    return url
