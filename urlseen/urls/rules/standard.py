"""The `standard` profile: merges only spellings that name the same page on any ordinary server."""

from typing import NamedTuple

from urlseen.urls.rules import escapes
from urlseen.urls.rules.params import DroppedParams, name_of
from urlseen_bloom.errors import InvalidInput

_QUOTED_CHARACTERS = 80


class Parts(NamedTuple):
    scheme: str
    authority: str
    path: str
    query: str
    fragment: str

    def joined(self) -> str:
        query = self.query and f"?{self.query}"
        fragment = self.fragment and f"#{self.fragment}"
        return f"{self.scheme}://{self.authority}{self.path}{query}{fragment}"


def key(url: str, dropped: DroppedParams) -> str:
    return parts(url, dropped).joined()


def parts(url: str, dropped: DroppedParams) -> Parts:
    scheme, authority, path, query, fragment = _parse(url)
    pieces = dropped.remove_from(escapes.normalise(query).split("&"))
    # A piece without a name may count by its position.
    if all(piece.find("=") > 0 for piece in pieces):
        pieces.sort(key=name_of)
    return Parts(scheme, authority, escapes.normalise(path), "&".join(pieces), _route(fragment))


def quoted(url: str) -> str:
    """Return the start of a URL, fit for a one-line message."""
    return repr(url[:_QUOTED_CHARACTERS]) + ("..." if len(url) > _QUOTED_CHARACTERS else "")


def _parse(url: str) -> Parts:
    # Loaded here because most runs of the command line meet only plain URLs.
    import ada_url

    try:
        href = ada_url.normalize_url(url)
    except ValueError:
        href = ""
    scheme, _, rest = href.partition("://")
    if scheme not in ("http", "https"):
        raise InvalidInput(
            f"{quoted(url)} is not a valid URL: it needs http:// or https:// and a valid host and port.",
            "invalid_url",
        )
    rest, _, fragment = rest.partition("#")
    rest, _, query = rest.partition("?")
    authority, slash, path = rest.partition("/")
    return Parts(scheme, authority, slash + path, query, fragment)


def _route(fragment: str) -> str:
    """Return the fragment if it may select content in a single-page application."""
    fragment = fragment.partition(":~:")[0]
    may_select = fragment.startswith("!") or "/" in fragment or "=" in fragment
    return fragment if may_select and fragment not in ("!", "/", "!/") else ""
