"""The files of row numbers that a run writes, and the check that no output replaces an input."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from urlseen.files.spreadsheet import as_text
from urlseen.records.batch import Clusters, Links
from urlseen.records.delimited import Dialect
from urlseen.records.files import TableFile, format_of, write_csv, write_rows
from urlseen.records.sheet import Sheet, cell_text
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


def write_clusters(path: Path, found: Clusters) -> None:
    with atomic_file(path) as file:
        write_csv(file, ["row", "cluster"], enumerate(found.labels), Dialect(line_end="\n"))


def write_links(path: Path, left: Sheet, right: Sheet, found: Links) -> None:
    """Write each link's row numbers and score, and both rows side by side."""
    header = ["left_row", "right_row", "score"]
    header += [f"left_{name}" for name in left.names] + [f"right_{name}" for name in right.names]
    rows = [[a, b, score, *left.rows[a], *right.rows[b]] for a, b, score in found.pairs]
    if format_of(path) in ("csv", "tsv"):
        rows = [[as_text(cell_text(cell)) for cell in row] for row in rows]
    write_rows(path, TableFile("csv", Sheet(header, rows)), range(len(rows)))
