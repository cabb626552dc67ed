"""A filter's pages, as Python callers use them."""

from collections.abc import Iterable
from typing import Unpack

import msgspec

from urlseen.api.matches import IndexSettings, Page, Passage, Verdict
from urlseen.pages.kept import KeptPages
from urlseen.pages.settings import Changes, PageSettings
from urlseen.stores.index.base import Index
from urlseen_bloom.errors import InvalidInput


class PageIndex:
    """Near-duplicate pages and copied passages. Safe across threads, processes and servers."""

    def __init__(self, index: Index) -> None:
        self._kept = KeptPages(index)

    @property
    def settings(self) -> PageSettings:
        """The stored settings, or the defaults if there are none yet."""
        return self._kept.settings()

    def configure(self, **settings: Unpack[Changes]) -> IndexSettings:
        """Fix the settings, before the first page. Raise Conflict if others are stored already.

        Only `similarity_only` can be changed later.
        """
        return IndexSettings(msgspec.structs.asdict(self._kept.configure(settings)))

    def seen(self, id: str, text: str | None = None, *, html: str | None = None) -> Verdict:
        """Return whether a kept page is nearly the same as this one. If none is, keep this one."""
        return self._one(Page(id, text, html), record=True)

    def check(self, id: str, text: str | None = None, *, html: str | None = None) -> Verdict:
        """Return what `seen` would, and record nothing."""
        return self._one(Page(id, text, html), record=False)

    def seen_many(self, pages: Iterable[Page]) -> list[Verdict | None]:
        """Return `seen` for each page in order, or None for one that it would refuse."""
        return self._many(pages, record=True)

    def check_many(self, pages: Iterable[Page]) -> list[Verdict | None]:
        """Return `check` for each page, or None for one that it would refuse."""
        return self._many(pages, record=False)

    def forget(self, ids: Iterable[str]) -> int:
        """Delete pages, and return how many of them were kept."""
        if isinstance(ids, str):
            raise InvalidInput("`ids` is a list of ids; put a single one in a list.")
        return self._kept.forget(ids)

    def passages(
        self,
        text: str | None = None,
        *,
        html: str | None = None,
        id: str | None = None,
        gap: int = 0,
        min_length: int = 0,
    ) -> list[Passage]:
        """Return the passages that a page shares with kept pages other than `id`, in its order.

        Passages within `gap` characters of each other are joined; those under `min_length` are then dropped.
        """
        return self._kept.passages(text, html, id, gap, min_length)[0]

    def _one(self, page: Page, record: bool) -> Verdict:
        (answer,) = self._kept.answers([page], record)
        if isinstance(answer, InvalidInput):
            raise answer
        return answer

    def _many(self, pages: Iterable[Page], record: bool) -> list[Verdict | None]:
        return [a if isinstance(a, Verdict) else None for a in self._kept.answers(pages, record)]
