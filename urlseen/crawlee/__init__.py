"""A request manager for any Crawlee crawler. docs/crawlee.md shows its use."""

import importlib.util

if not importlib.util.find_spec("crawlee"):
    raise ModuleNotFoundError("urlseen.crawlee needs Crawlee: pip install 'urlseen[crawlee]'", name="crawlee")

from urlseen.crawlee.manager import RequestManager

__all__ = ["RequestManager"]
