"""Have we seen this page? Near-duplicates by MinHash and LSH, and copied passages by winnowing."""

# ruff: noqa: E402
from urlseen.api import extras

extras.require("pages")

from urlseen.pages.comparison import Comparison, compare
from urlseen.pages.content import extract_text
from urlseen.pages.index import PageIndex
from urlseen.pages.settings import PageSettings

__all__ = ["Comparison", "PageIndex", "PageSettings", "compare", "extract_text"]
