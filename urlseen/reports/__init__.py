"""The HTML reports: one Jinja environment, one base template and one style sheet.

A report is a single file that loads nothing from elsewhere, and whatever a template prints is escaped.
"""

import base64
import functools
import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

__all__ = ["render"]


def render(template: str, /, **values: object) -> Iterator[bytes]:
    """Yield the page that a file in `templates/` makes of these values, as pieces of UTF-8."""
    for piece in _environment().get_template(template).generate(values):
        # Scraped text can hold halves of characters.
        yield piece.encode(errors="backslashreplace")


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2  # Slow to import, and most runs write no report.

    loader = jinja2.PackageLoader(__name__)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False
    )
    environment.globals["source"] = functools.cache(lambda name: loader.get_source(environment, name)[0])
    environment.filters |= {"sha256": _sha256, "thousands": "{:,}".format}
    return environment


def _sha256(script: str) -> str:
    """Return the hash by which a content security policy allows a script."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
