"""What is asked and answered about pages and records, in process and through the clients."""

from typing import Any

import msgspec

from urlseen_bloom.errors import InvalidInput

__all__ = ["Match", "Page", "Passage", "Record", "Verdict"]


class Page(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An id, usually the URL, with either `text` or `html`."""

    id: str
    text: str | None = None
    html: str | None = None


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An id, such as the URL that it was scraped from, and the fields by name."""

    id: str
    record: dict[str, Any]


class Match(msgspec.Struct, frozen=True):
    id: str
    similarity: float


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    """True if `seen`, and then `match` names the most similar page or record that was kept.

    `likely` names a kept record that probably describes the same thing, though that is not sure.
    """

    seen: bool
    match: Match | None = msgspec.field(default_factory=lambda: None)  # so that JSON has it, as null
    likely: Match | None = None

    def __bool__(self) -> bool:
        return self.seen


class Passage(msgspec.Struct, frozen=True):
    """`text[start:end]` repeats `source[source_start:source_end]` of the page `id`."""

    id: str
    start: int
    end: int
    source_start: int
    source_end: int


class IndexSettings(dict[str, Any]):
    """The settings of an index of pages or records, by key or as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def check_merge(merge: object) -> None:
    if merge not in ("sure", "likely"):
        raise InvalidInput(f"merge must be 'sure' or 'likely', not {merge!r}.")
