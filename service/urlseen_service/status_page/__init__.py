"""The status page: one file that loads nothing from elsewhere."""

import base64
import functools
import hashlib
from importlib import resources

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

# Joined into one script, in this order.
_SCRIPTS = (
    "text.js",
    "server.js",
    "charts.js",
    "filters.js",
    "hosts.js",
    "actions.js",
    "host.js",
    "crawl.js",
    "lookup.js",
    "page.js",
)


def response() -> web.Response:
    html, policy = _render()
    return web.Response(text=html, content_type="text/html", headers={"Content-Security-Policy": policy})


def with_sign_in(handler: Handler) -> Handler:
    """Give a browser that lacks the token the page all the same: it holds no data, and has a form."""

    async def handle(request: web.Request) -> web.StreamResponse:
        answer = await handler(request)
        if answer.status == 401 and "text/html" in request.headers.get(hdrs.ACCEPT, ""):
            answer = response()
            answer.set_status(401)
            answer.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
        return answer

    return handle


@functools.cache
def _render() -> tuple[str, str]:
    """Return the page, and the content security policy that lets only its own script and style run."""
    page, style, script = _read("page.html"), _read("page.css"), "\n".join(map(_read, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return page.replace("/*style*/", style).replace("/*script*/", script), policy


def _read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
