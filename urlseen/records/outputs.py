"""The files of row numbers that a run writes, and the check that no output replaces an input."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from urlseen.files.compression import packing
from urlseen.files.delimited import Dialect, write_csv
from urlseen.files.opening import Reading
from urlseen.files.sheet import Sheet, cell_text
from urlseen.files.spreadsheet import as_text
from urlseen.files.tables import TableFile, format_of, read_table, write_rows
from urlseen.records.batch import Clusters, Links
from urlseen.records.merging import representatives
from urlseen.records.selection import choose
from urlseen_bloom.errors import InvalidInput
from urlseen_bloom.files import atomic_file


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse now what would fail, or destroy something, after the work is done."""
    taken = list(inputs)
    for output in filter(None, outputs):
        if output.is_char_device():
            continue
        with contextlib.suppress(FileNotFoundError):
            output.stat()  # names a loop of links, which `resolve` would not
        for other in taken:
            if output.resolve() == other.resolve() or (
                output.exists() and other.exists() and output.samefile(other)
            ):
                raise InvalidInput(f"{output} is also an input or another output: choose another name.")
        folder = (output.resolve() if output.is_symlink() else output).parent
        if not output.exists() and not folder.is_dir():
            raise InvalidInput(f"{output}: there is no folder {folder}.")
        format_of(output)
        taken.append(output)


def write_clusters(path: Path, table: TableFile, found: Clusters) -> None:
    rows = (
        (row, label, table.line(row), found.likely[row], found.sure[row])
        for row, label in enumerate(found.labels)
    )
    with atomic_file(path) as target, packing(target, path.name) as file:
        write_csv(
            file, ["row", "cluster", "line", "likely_cluster", "sure_cluster"], rows, Dialect(line_end="\n")
        )


def rows_to_keep(path: Path, table: TableFile) -> list[int]:
    """Return one row of each cluster in a clusters file, which a user may have corrected or sorted.

    A cluster may have any name. A row that is left out, or has no cluster, is kept.
    """
    given, count = read_table(path, Reading()), len(table.sheet.rows)
    if not given.sheet.has("row") or not given.sheet.has("cluster"):
        raise InvalidInput(f"{path} needs the columns row and cluster, as --clusters writes them.")
    lines = given.sheet.column("line") if given.sheet.has("line") else [None] * len(given.sheet.rows)
    names: dict[int, str] = {}
    cells = zip(given.sheet.column("row"), given.sheet.column("cluster"), lines, strict=True)
    for at, (number, name, line) in enumerate(map(_plain, x) for x in cells):
        place = f"{path}, line {given.line(at) or at + 1}"
        if not number.isdecimal() or len(number) > len(str(count)) or (row := int(number)) >= count:
            raise InvalidInput(f"{place}: the table has no row {number!r:.30}; its last is {count - 1}.")
        if line and table.lines and line != str(table.line(row)):
            raise InvalidInput(
                f"{place}: row {row} is on line {table.line(row)}, not {line:.30}. Has the table changed?"
            )
        if names.setdefault(row, name) != name:
            raise InvalidInput(f"{place}: row {row} is in two clusters.")
    if not count:
        return []
    numbers: dict[str | int, int] = {}
    labels = np.array([numbers.setdefault(names.get(row) or row, len(numbers)) for row in range(count)])
    chosen = choose([table.sheet], (), (), ())
    return representatives(table.sheet, chosen.table.codes[chosen.places], labels)


def _plain(cell: object) -> str:
    """A data frame writes 7 as 7.0 once a cell of its column is empty."""
    return re.sub(r"^(\d+)\.0$", r"\1", cell_text(cell).strip().casefold())


def write_links(path: Path, left: TableFile, right: TableFile, found: Links) -> None:
    """Write each link's row numbers and score, both rows side by side, and their lines."""
    header = ["left_row", "right_row", "score"]
    header += [f"left_{name}" for name in left.sheet.names] + [f"right_{name}" for name in right.sheet.names]
    header += ["left_line", "right_line"]
    rows = [
        [a, b, score, *left.sheet.rows[a], *right.sheet.rows[b], left.line(a), right.line(b)]
        for a, b, score in found.pairs
    ]
    if format_of(path) in ("csv", "tsv"):
        rows = [[as_text(cell_text(cell)) for cell in row] for row in rows]
    write_rows(path, TableFile("csv", Sheet(header, rows)), range(len(rows)))
