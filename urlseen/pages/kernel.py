"""The inner loops, from the C extension or from its twin."""

from typing import TYPE_CHECKING

from urlseen_bloom.kernel import load

__all__ = ["loops"]

if TYPE_CHECKING:
    from urlseen.pages import twin as loops
else:
    loops = load("urlseen.pages._kernel", "urlseen.pages.twin")
