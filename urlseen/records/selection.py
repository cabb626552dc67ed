"""Which columns are compared: those that the user names, less the ones that only number the rows."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from urlseen.files.sheet import Sheet, as_string, name_key
from urlseen.records.columns import FEW_VALUES, is_label, name_words
from urlseen.records.settings import Ranks, read_ranks
from urlseen.records.sureness import wording
from urlseen.records.table import Flags, Ints, Table, distinct_rows
from urlseen.records.text import has_month_first
from urlseen_bloom.errors import InvalidInput

# Names that mean "which row", and those that may: a tax_id can also tell who is meant.
_ROW_ID_NAME = re.compile(
    r"((row|rec|record|unique|source|item|page) ?)?(id|uuid|guid|url|link)"
    r"|row|index|key|(unnamed \d+)?|序号|链接"
)
_OTHER_ID_NAME = re.compile(r".* (id|uuid|url|link)|no|n|编号")
_CODE_NAME = re.compile(r"sku|zip|code|year|isbn")
_SERIAL = re.compile(r"(\D{0,20})(\d{1,18})")
_OPAQUE = re.compile(r"https?://\S+|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
# A shorter run of consecutive numbers may be the houses of a street.
_LEAST_SERIAL_ROWS = 20
_MOST_USES_OF_AN_ID = 3


class Chosen(NamedTuple):
    names: list[str]
    table: Table  # the distinct rows of each sheet, sorted
    places: Ints  # of the sheets' rows, one after another, in that table
    is_right: Flags  # whether a row of the table is from the second sheet
    ranks: list[list[str]]
    notes: list[str]
    witnesses: list[str]  # the columns in which a sure copy agrees: `names`, and some that say too little
    kinds: Ints  # for each row of the table. Rows of different kinds are never the same


def choose(
    sheets: Sequence[Sheet],
    columns: Sequence[str],
    ignore: Sequence[str],
    rank: Ranks,
    distinct: Sequence[str] = (),
) -> Chosen:
    """Return the columns to compare, normalised."""
    every_name = list(dict.fromkeys(name for sheet in sheets for name in sheet.names))
    ignored = {name_key(name) for name in find_columns(every_name, ignore, "ignore")}
    names = [name for name in sheets[0].names if all(sheet.has(name) for sheet in sheets)]
    if not names:
        raise InvalidInput(
            "There is no column to compare: two tables need columns of the same name, or --pair LEFT=RIGHT."
        )
    ranked = [find_columns(names, ranks, "rank") for ranks in read_ranks(rank)]
    lone = [name for name in every_name if not columns and not all(sheet.has(name) for sheet in sheets)]
    notes = [f"Left out {name!r}: only one table has it." for name in lone if name_key(name) not in ignored]
    if any(map(sheets[0].has, lone)) and any(map(sheets[-1].has, lone)):
        notes.append("If two of those columns hold the same under different names, give --pair LEFT=RIGHT.")
    names = list(dict.fromkeys(find_columns(names, columns, "columns"))) or names
    names = [name for name in names if name_key(name) not in ignored]
    if not names:
        raise InvalidInput("Every column is ignored: leave one to compare.")

    witnesses = names
    if not columns:
        ids = [name for name in names if all(holds_row_ids(name, sheet.column(name)) for sheet in sheets)]
        if len(ids) < len(names):
            codes = [name for name in ids if _may_be_codes(name, sheets[0].column(name))]
            witnesses = [name for name in names if name in codes or name not in ids]
            notes += [
                f"Left out {name!r}: it holds row ids. To compare it, name it in columns."
                for name in ids
                if name not in codes or len(sheets) > 1
            ]
            names = [name for name in names if name not in ids]

    table = Table.from_columns([sheet.column(name) for sheet in sheets] for name in names)
    highest = table.codes.max(axis=0)
    varied = ((table.codes > 0) & (table.codes < highest)).any(axis=0)
    several_things = any(len(np.unique(codes[codes > 0])) > FEW_VALUES for codes in table.codes.T)
    useful = varied if several_things else highest > 0
    if useful.any():
        notes += [
            f"Left out {name!r}: it has no two different values."
            for name in np.array(names)[~useful].tolist()
        ]
        names = [name for name, use in zip(names, useful, strict=True) if use]
        table.codes = table.codes[:, useful]
    is_right = np.arange(len(table)) >= len(sheets[0].rows)
    kinds = np.zeros(len(table), np.int32)
    if distinct := find_columns(sheets[0].names, distinct, "distinct"):
        kinds = distinct_rows(wordings(sheets[0], distinct, range(len(table))).codes)[1].astype(np.int32)
    firsts, places = distinct_rows(np.column_stack((table.codes, is_right, kinds)))
    table.codes = table.codes[firsts]
    ranked = [[name for name in ranks if name in names] for ranks in ranked]
    return Chosen(names, table, places, is_right[firsts], ranked, notes, witnesses, kinds[firsts])


def wordings(sheet: Sheet, names: Sequence[str], rows: Sequence[int]) -> Table:
    """Return some rows as the rule of sure merges reads them."""

    def of_column(name: str) -> list[str]:
        cells = list(map(as_string, sheet.column(name)))
        month_first = has_month_first(dict.fromkeys(cells))
        known = {cell: wording(cell, name, month_first) for cell in {cells[row] for row in rows}}
        return [known[cells[row]] for row in rows]

    return Table.from_normalised(map(of_column, names))


def pair_columns(left: Sheet, right: Sheet, pair: Mapping[str, str]) -> Sheet:
    """Return `right`, with each paired column under the name that it has in `left`."""
    if not isinstance(pair, Mapping):
        raise InvalidInput("Give pair as a dict from a left column's name to a right one's.")
    if not pair or not left.rows or not right.rows:
        return right
    ours = find_columns(left.names, list(pair), "pair, for the left table")
    theirs = find_columns(right.names, list(pair.values()), "pair, for the right table")
    if min(len(set(ours)), len(set(theirs))) < len(pair):
        raise InvalidInput("A column is paired twice: give each one partner.")
    renamed, taken = dict(zip(theirs, ours, strict=True)), set(map(name_key, ours))
    others = {name: f"{name} (right)" for name in right.names if name_key(name) in taken}
    return Sheet([renamed.get(name, others.get(name, name)) for name in right.names], right.rows)


def find_columns(names: Sequence[str], wanted: Sequence[str], option: str) -> list[str]:
    """Return the table's own spelling of each wanted name; letter case and outer spaces do not count."""
    if isinstance(wanted, str):
        raise InvalidInput(f"Give {option} as a list of names, such as [{wanted!r}].")
    spellings = {name_key(name): name for name in names}
    for name in wanted:
        if name_key(str(name)) not in spellings:
            listed = ", ".join(map(repr, names[:40])) + (", …" if len(names) > 40 else "")
            raise InvalidInput(f"There is no column {name!r} (named in {option}). The columns are {listed}.")
    return [name if name in names else spellings[name_key(str(name))] for name in wanted]


@functools.lru_cache(maxsize=1024)
def is_row_id_name(name: str) -> bool:
    return _ROW_ID_NAME.fullmatch(name_words(name)) is not None


def is_link(name: str) -> bool:
    return name_words(name).endswith((" url", " link"))


def holds_row_ids(name: str, cells: Sequence[object]) -> bool:
    """Tell whether a column gives each row a value of its own that says nothing about the thing itself."""
    if len(cells) < 2 or is_label(name):
        return False
    if is_row_id_name(name):
        # Ids repeat where a page was scraped twice, or where files were joined.
        ids = {as_string(cell).strip() for cell in cells}
        return len(ids) > max(len(cells) // _MOST_USES_OF_AN_ID, 1) and not any(" " in id for id in ids)
    if not _all_differ(cells[:1000]) or not _all_differ(cells):
        return False
    texts = [as_string(cell).strip() for cell in cells]
    if all(map(_OPAQUE.fullmatch, texts)):
        return True
    if _OTHER_ID_NAME.fullmatch(name_words(name)):
        return not any(" " in text for text in texts)
    serials = [serial for text in texts if (serial := _SERIAL.fullmatch(text))]
    if len(serials) < max(len(texts), _LEAST_SERIAL_ROWS) or len({serial[1] for serial in serials}) > 1:
        return False
    numbers = [int(serial[2]) for serial in serials]
    return " " not in serials[0][1] and max(numbers) - min(numbers) < 2 * len(numbers)


def _may_be_codes(name: str, cells: Sequence[object]) -> bool:
    """Tell whether what look like row ids may be postcodes, years or SKUs, and no count of the rows."""
    if is_row_id_name(name) or _OTHER_ID_NAME.fullmatch(name_words(name)):
        return False
    if _CODE_NAME.search(name_words(name)):
        return True
    numbers = [int(serial[2]) for cell in cells if (serial := _SERIAL.fullmatch(as_string(cell).strip()))]
    return min(numbers, default=0) > 1 and numbers != list(range(numbers[0], numbers[0] + len(numbers)))


def _all_differ(cells: Sequence[object]) -> bool:
    return len(set(map(as_string, cells))) == len(cells)
