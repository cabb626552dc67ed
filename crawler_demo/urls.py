"""Links: finding them, and deciding which belong to the crawl."""

from urllib.parse import urlsplit

import ada_url
from selectolax.lexbor import LexborHTMLParser

from urlseen import InvalidInput


def resolve(base: str, link: str) -> str | None:
    """Return the HTTP URL that a browser would go to, if there is one."""
    try:
        url: str = ada_url.join_url(base, link)
    except ValueError:
        return None
    return url if url.startswith(("http://", "https://")) else None


def clean_start_url(text: str) -> str:
    url = resolve("about:blank", text)
    if url is None:
        raise InvalidInput(f"{text!r} is not a URL that starts with http:// or https://.")
    return url


def links_in(html: str, url: str) -> list[str]:
    page = LexborHTMLParser(html)
    if base := page.css_first("base[href]"):
        url = resolve(url, base.attributes["href"] or "") or url
    targets = dict.fromkeys(anchor.attributes.get("href") or "" for anchor in page.css("a[href], area[href]"))
    return [link for target in targets if (link := resolve(url, target))]


def host_of(url: str) -> str:
    """Return the host as the queue names it."""
    return urlsplit(url).hostname or ""


def site_of(url: str) -> tuple[str, int | None]:
    """Return what two URLs of one site have in common, with or without `www.` and TLS."""
    address = urlsplit(url)
    return (address.hostname or "").removeprefix("www."), address.port
