"""Web sites on loopback that count their visitors."""

import contextlib
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Answer(NamedTuple):
    status: int = 200
    body: str | bytes = ""
    headers: tuple = ()


def links(*targets, text=""):
    return Answer(body="".join(f'<a href="{target}">link</a>' for target in targets) + text)


def redirect(status, target, *headers):
    return Answer(status, headers=(("Location", target), *headers))


def tree(size):
    """Pages `/`, `/1`, … that each link to three more, and back to the first."""
    paths = ["/", *(f"/{number}" for number in range(1, size))]
    return {path: links("/", *paths[3 * at + 1 : 3 * at + 4]) for at, path in enumerate(paths)}


def prose(subject):
    return "<p>" + " ".join(f"The {subject} number {n} follows {subject}{n * 7}." for n in range(80))


class Site(ThreadingHTTPServer):
    """Serves `pages`: for each path, with its query, an `Answer` or a function from the request to one."""

    request_queue_size = 256

    def __init__(self, pages, address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.pages = dict(pages)
        self.url = f"http://{address}:{self.server_port}"
        self.visits = []
        self.arrivals = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def hits(self):
        return Counter(path for path in self.visits[:] if path != "/robots.txt")

    def handle_error(self, request, client_address):
        """Crawlers get killed in mid-request."""

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.visits.append(self.path)
        self.server.arrivals.append((time.monotonic(), self.path))
        answer = self.server.pages.get(self.path, Answer(404))
        status, body, headers = answer(self) if callable(answer) else answer
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {
            "Content-Type": "text/html",
            "Content-Length": len(body),
            **dict(headers),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


def cookie_gate(*paths):
    """Pages that send a visitor without a cookie to `/gate`, which sets one and sends it back."""

    def page(request):
        return links(text="inside") if "pass" in request.headers.get("Cookie", "") else redirect(302, "/gate")

    back = iter(paths)
    gate = {"/gate": lambda request: redirect(302, next(back), ("Set-Cookie", "pass=1"))}
    return dict.fromkeys(paths, page) | gate
