"""The parts that a light install leaves out."""

import importlib.util

from urlseen_bloom.errors import UrlseenError

_MODULES = {
    "pages": ("brotlicffi", "isal", "jinja2", "numpy", "pygments", "selectolax", "w3lib", "warcio"),
    "records": ("isal", "jinja2", "numpy", "rapidfuzz", "scipy"),
}


class MissingExtra(UrlseenError, ImportError):
    code = "missing_extra"


def require(extra: str) -> None:
    if not all(map(importlib.util.find_spec, _MODULES[extra])):
        raise MissingExtra(f"this needs the extra [{extra}]: run `pip install 'urlseen[{extra}]'`")
