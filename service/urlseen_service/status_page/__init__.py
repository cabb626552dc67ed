"""The status page: one file that loads nothing from elsewhere."""

import base64
import functools
import hashlib
from importlib import resources


@functools.cache
def render() -> tuple[str, str]:
    """Return the page, and the content security policy that lets only its own script and style run."""
    page, style, script = (
        resources.files(__name__).joinpath(f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return page.replace("/*style*/", style).replace("/*script*/", script), policy


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
