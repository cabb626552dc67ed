"""Rows as numbers: each cell is the code of its normalised text."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from urlseen.files.sheet import as_string
from urlseen.records.text import has_month_first, normalise

Ints = NDArray[np.integer]
Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]
Texts = NDArray[np.object_]


class Table:
    """`values[codes[row, column]]` is a cell's text. Code 0 is a missing value."""

    def __init__(self, values: Sequence[str], codes: Ints) -> None:
        self.values: Texts = np.array(values, dtype=object)
        self.codes = codes

    @classmethod
    def from_columns(cls, columns: Iterable[Sequence[Sequence[object]]]) -> Self:
        """Normalise raw cells. A column has a part for each file, which writes dates in its own way."""
        return cls.from_normalised(
            [text for cells in parts for text in _normalise_column(cells)] for parts in columns
        )

    @classmethod
    def from_normalised(cls, columns: Iterable[Sequence[str]]) -> Self:
        """Codes rise with the text, so nothing depends on the order of the rows."""
        values, codes = [""], []
        for texts in columns:
            ordered = sorted(set(texts) - {""})
            code_of_text = dict(zip(ordered, itertools.count(len(values)))) | {"": 0}
            codes.append(np.fromiter(map(code_of_text.__getitem__, texts), np.int32, len(texts)))
            values += ordered
        return cls(values, np.stack(codes, axis=1))

    @classmethod
    def from_texts(cls, rows: Sequence[Sequence[str]]) -> Self:
        """Take a few rows that are already normalised."""
        code_of_cell = {(0, ""): 0}
        codes = [
            [code_of_cell.setdefault(cell, len(code_of_cell)) if cell[1] else 0 for cell in enumerate(row)]
            for row in rows
        ]
        return cls([text for _, text in code_of_cell], np.array(codes, np.int32))

    def __len__(self) -> int:
        return len(self.codes)


def distinct_rows(codes: Ints) -> tuple[Ints, Ints]:
    """Return one row number for each distinct row, in sorted order, and each row's place in that list."""
    order = np.lexsort(codes.T[::-1])
    ordered = codes[order]
    is_first = np.ones(len(codes), np.bool_)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    places = np.empty(len(codes), np.int64)
    places[order] = np.cumsum(is_first) - 1
    return order[is_first], places


def _normalise_column(cells: Sequence[object]) -> Iterable[str]:
    strings = list(map(as_string, cells))
    spellings = dict.fromkeys(strings, "")
    month_first = has_month_first(spellings)
    for cell in spellings:
        text = normalise(cell, month_first)
        spellings[cell] = cell if text == cell else text  # one object, not two equal ones
    return map(spellings.__getitem__, strings)
