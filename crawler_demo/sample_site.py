"""A small site that links to its pages in many spellings, and serves some of them twice."""

import contextlib
import random
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TREES = ("alder", "ash", "beech", "birch", "cedar", "elm", "hazel", "larch", "maple", "oak", "rowan", "yew")
TRAITS = ("bark", "buds", "leaves", "roots", "seeds", "timber")
SEASONS = ("spring", "summer", "autumn", "winter")
ROBOTS = "User-agent: *\nDisallow: /private/\n"
REDIRECTS = {"/trees": (301, "/trees/"), "/tree-of-the-day": (302, "/trees/oak?day=1")}
HOME_LINKS = (
    "/trees",
    "/trees/",
    "/trees/#top",
    "/trees/../trees/",
    "/%74rees/",
    "/search?trait=bark&season=winter",
    "/search?season=winter&trait=bark",
    "/search?trait=%62ark&season=winter",
    "/~ranger/notes",
    "/%7Eranger/notes",
    "/%7eranger/notes?",
    "/tree-of-the-day",
    "/private/accounts",
    "/missing",
    "mailto:ranger@example.org",
)


def page(path: str, query: str) -> str | None:
    name = path.removeprefix("/trees/")
    if path == "/":
        return _html("A field guide", links=HOME_LINKS)
    if path == "/trees/":
        return _html("All trees", links=TREES)
    if name in TREES:
        after = TREES[(TREES.index(name) + 1) % len(TREES)]
        links = ["/", "/trees/", f"{after}#leaves", f"/trees/%{ord(after[0]):X}{after[1:]}"]
        return _html(name, _notes(name), links + ([f"/print/{name}"] if name in TREES[:3] else []))
    if (name := path.removeprefix("/print/")) in TREES:
        return _html(name, _notes(name) + " Printed from the field guide.", [name], base="/trees/")
    if path == "/search" and parse_qs(query).get("trait") == ["bark"]:
        return _html("Bark in winter", links=[f"/trees/{tree}?" for tree in TREES[:2]])
    if path == "/~ranger/notes":
        return _html("Notes", _notes("ranger"))
    return None


def _notes(subject: str) -> str:
    choose = random.Random(subject)
    return " ".join(
        f"In {choose.choice(SEASONS)}, {choose.randrange(2, 900)} visitors asked about the "
        f"{choose.choice(TRAITS)} of the {subject} beside the {choose.choice(TREES)}."
        for _ in range(30)
    )


def _html(title: str, text: str = "", links: tuple[str, ...] | list[str] = (), base: str = "") -> str:
    head = f"<title>{title}</title>" + (f'<base href="{base}">' if base else "")
    anchors = "".join(f'<li><a href="{link}">{link}</a>' for link in links)
    return f"<!doctype html>{head}<nav><ul>{anchors}</ul></nav><main><h1>{title}</h1><p>{text}</main>"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        address = urlsplit(self.path)
        path = unquote(address.path)
        text = ROBOTS if path == "/robots.txt" else page(path, address.query)
        status, location = REDIRECTS.get(path, (200 if text else 404, None))
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        self.send_header("Content-Type", "text/plain" if text is ROBOTS else "text/html; charset=utf-8")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write((text or "").encode())

    def log_message(self, format: str, *arguments: object) -> None:
        """Stay out of the progress bar's way."""


@contextlib.contextmanager
def running() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
