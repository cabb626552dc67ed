"""A user's table, with every value as it was."""

import collections
import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from urlseen_bloom.errors import InvalidInput, TooLarge

MAX_COLUMNS = 2000
MAX_DEPTH = 100

to_json = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def cell_text(value: object) -> str:
    """Return a value for a format that has only text."""
    if isinstance(value, str):
        return value
    if isinstance(value, datetime.datetime) and not value.tzinfo and value.time() == datetime.time():
        return value.date().isoformat()  # a workbook has no dates without a time
    if isinstance(value, dict | list | bool):
        return to_json(value).decode()
    return "" if value is None else str(value)


def as_string(value: object, depth: int = 0) -> str:
    """Return a cell of any type as text; a list or an object is the text of its values."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        # How deep a JSON parser goes depends on the version of Python, and may be deeper than this can.
        if depth == MAX_DEPTH:
            raise InvalidInput(f"A value is nested too deeply: over {MAX_DEPTH} levels.")
        return " ".join([as_string(part, depth + 1) for part in value])
    text = str(value)
    return "" if text == "NaT" else text  # a data frame's missing time; Nat is a name


class Sheet:
    def __init__(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        _check_width(len(header))
        self.header, self.rows = header, rows
        # The header's names, told apart where one comes twice.
        self.names: list[str] = []
        uses: collections.Counter[str] = collections.Counter()
        for name in header:
            uses[name_key(name)] += 1
            self.names.append(name if uses[name_key(name)] == 1 else f"{name} ({uses[name_key(name)]})")
        self._places = {name_key(name): place for place, name in enumerate(self.names)}

    @staticmethod
    def from_dicts(dicts: Iterable[Any]) -> "Sheet":
        dicts = list(dicts)
        keys: dict[Any, Any] = {}
        for number, record in enumerate(dicts):
            if not isinstance(record, Mapping):
                raise InvalidInput(
                    f"Row {number} is of type {type(record).__name__}: give dicts, or a data frame."
                )
            keys.update(record)
        _check_width(len(keys))
        return Sheet([str(key) for key in keys], [tuple(map(record.get, keys)) for record in dicts])

    def has(self, name: str) -> bool:
        return name_key(name) in self._places

    def place(self, name: str) -> int:
        return self._places[name_key(name)]

    def column(self, name: str) -> list[Any]:
        place = self.place(name)
        return [row[place] for row in self.rows]


def name_key(name: str) -> str:
    return name.strip().casefold()


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TooLarge(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
