"""Near-duplicate pages and duplicate records."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from urlseen.api.client.batches import Rows, as_list, post_rows
from urlseen.api.client.operation import Driver, Routes, operation
from urlseen.api.client.protocol import Plan, Route, encode, given
from urlseen.api.matches import IndexSettings, Page, Passage, Record, Verdict

# Each takes milliseconds to compare, and a request must end well within its time-out.
COMPARISONS_PER_REQUEST = 100
IDS_PER_REQUEST = 1000


class _Verdicts(msgspec.Struct):
    results: list[Verdict | None]


class _Forgotten(msgspec.Struct):
    forgotten: int


class _Passages(msgspec.Struct):
    passages: list[Passage]


class _Index(Routes[Driver]):
    """Nothing matches its own id, so every call here is safe to repeat."""

    _kind: str

    @operation
    def forget(self, ids: Iterable[str]) -> Plan[int]:
        """Delete by id, and return how many were kept."""
        rows = Rows({"ids": as_list("ids", ids)})
        parts = yield from post_rows(
            self._service, f"/{self._kind}/forget", rows, IDS_PER_REQUEST, _Forgotten
        )
        return sum(part.forgotten for part in parts)

    @operation
    def configure(self, /, **settings: Any) -> Plan[IndexSettings]:
        """Fix the settings before the first use, and return them all. Other stored ones raise `Conflict`."""
        route = Route("PUT", f"/{self._kind}/settings")
        return IndexSettings((yield from self._service.call(route, dict[str, Any], encode(given(settings)))))

    def _many(self, route: str, items: Iterable[Page | Record]) -> Plan[list[Verdict | None]]:
        rows = Rows({self._kind: as_list(self._kind, items)})
        parts = yield from post_rows(self._service, route, rows, COMPARISONS_PER_REQUEST, _Verdicts)
        return [verdict for part in parts for verdict in part.results]


class Pages(_Index[Driver]):
    _kind = "pages"

    @operation
    def seen(self, id: str, text: str | None = None, *, html: str | None = None) -> Plan[Verdict]:
        """Say whether a kept page is nearly the same as this one. If none is, keep this one."""
        return self._service.post("/pages/seen", {"id": id, "text": text, "html": html}, Verdict)

    @operation
    def check(self, id: str, text: str | None = None, *, html: str | None = None) -> Plan[Verdict]:
        """Answer as `seen` does, recording nothing."""
        return self._service.post("/pages/check", {"id": id, "text": text, "html": html}, Verdict)

    @operation
    def seen_many(self, pages: Iterable[Page]) -> Plan[list[Verdict | None]]:
        """Return `seen` for each page in order, or None for one that it would refuse."""
        return self._many("/pages/seen", pages)

    @operation
    def check_many(self, pages: Iterable[Page]) -> Plan[list[Verdict | None]]:
        """Return `check` for each page in order, or None for one that it would refuse."""
        return self._many("/pages/check", pages)

    @operation
    def passages(
        self,
        text: str | None = None,
        *,
        html: str | None = None,
        id: str | None = None,
        gap: int = 0,
        min_length: int = 0,
    ) -> Plan[list[Passage]]:
        """Return the passages that this text shares with kept pages, other than the page `id`."""
        fields = {"text": text, "html": html, "id": id, "gap": gap, "min_length": min_length}
        return (yield from self._service.post("/pages/passages", fields, _Passages)).passages


class Records(_Index[Driver]):
    _kind = "records"

    @operation
    def seen(self, id: str, record: Mapping[str, Any]) -> Plan[Verdict]:
        """Say whether a kept record describes the same thing as this one. If none does, keep this one."""
        return self._service.post("/records/seen", {"id": id, "record": dict(record)}, Verdict)

    @operation
    def check(self, id: str, record: Mapping[str, Any]) -> Plan[Verdict]:
        """Answer as `seen` does, recording nothing."""
        return self._service.post("/records/check", {"id": id, "record": dict(record)}, Verdict)

    @operation
    def seen_many(self, records: Iterable[Record]) -> Plan[list[Verdict | None]]:
        """Return `seen` for each record in order, or None for one that it would refuse."""
        return self._many("/records/seen", records)

    @operation
    def check_many(self, records: Iterable[Record]) -> Plan[list[Verdict | None]]:
        """Return `check` for each record in order, or None for one that it would refuse."""
        return self._many("/records/check", records)
