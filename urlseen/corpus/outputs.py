"""What a run may write, and in which format. All of it is checked before the work starts."""

import codecs
import contextlib
import csv
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from urlseen.corpus.formats.base import FileShard, Shard
from urlseen.corpus.formats.files import Files
from urlseen.corpus.inputs import FORMATS, Input, format_by_ending
from urlseen.corpus.places import Local, Place
from urlseen.files.compression import packing, split_ending
from urlseen.files.opening import ending_of
from urlseen.files.spreadsheet import as_text
from urlseen_bloom.errors import InvalidInput

_TABLE_ENDINGS = (".csv", ".tsv")
_HTML_ENDINGS = (".html", ".htm")
# An ending that is not here, such as .tmp or .out, promises nothing.
_KNOWN_ENDINGS = {
    *(ending for kind in FORMATS for ending in kind.ENDINGS),
    *_TABLE_ENDINGS,
    *_HTML_ENDINGS,
    *(".7z", ".br", ".lz", ".lz4", ".lzma", ".lzo", ".rar", ".snappy", ".tar", ".tgz", ".z"),
    *(".arc", ".arrow", ".avro", ".db", ".feather", ".orc", ".sqlite", ".wacz", ".xml", ".yaml"),
    *(".docx", ".ods", ".pdf", ".png", ".svg", ".xls", ".xlsx"),
}


def check_apart(outputs: Iterable[Place | None], inputs: Sequence[Input]) -> None:
    """Refuse files that would replace an input, or each other."""
    taken = {given.place.resolved() for given in inputs if given.label != "-"}
    folders = [given.place for given in inputs if given.is_folder]
    for output in filter(None, outputs):
        if output.is_stream():
            continue
        if output.resolved() in taken:
            raise InvalidInput(f"{output} is also an input or another output: choose another name.")
        if any(folder.holds(output) for folder in folders) and output.name in output.parent.names():
            raise InvalidInput(f"{output} is also an input, in a folder: choose a name outside it.")
        taken.add(output.resolved())


def check_parents(outputs: Iterable[Place | None], to_be_made: Place | None) -> None:
    for folder in (output.parent for output in outputs if isinstance(output, Local)):
        if not folder.is_folder() and not (to_be_made and folder.holds(to_be_made)):
            raise InvalidInput(f"The folder {folder} does not exist.")


def check_nothing_replaced(folder: Place, shards: Sequence[Shard], others: Iterable[Place | None]) -> None:
    """Refuse an output folder in which a shard would take the place of an input, or of another output."""
    taken = {place.resolved() for shard in shards for place in shard.sources()}
    taken |= {place.resolved() for place in others if place}
    for target in (folder / name for shard in shards for name in shard.outputs()):
        if target.resolved() in taken:
            raise InvalidInput(f"{target} is also an input or another output: choose another folder.")


def check_table(place: Place) -> None:
    _check_ending(place, _TABLE_ENDINGS, "a table")


def check_html(place: Place) -> None:
    if split_ending(place.name)[1]:
        raise InvalidInput(f"{place.name} would be HTML that is not compressed: end its name in .html.")
    _check_ending(place, _HTML_ENDINGS, "HTML")


def single_format(output: Place, inputs: Sequence[Input], shards: Sequence[Shard]) -> type[FileShard] | None:
    """Return the format in which all kept pages go to one file, or None if they go to a new folder."""
    # A README beside the shards does not count.
    kinds = {type(s) for s in shards if not isinstance(s, Files) or any(file.is_page for file in s.files)}
    names_a_file = format_by_ending(output.name) or split_ending(output.name)[1]
    if all(given.is_loose for given in inputs) and not (names_a_file and kinds - {Files}):
        if names_a_file or ending_of(output.name) in _KNOWN_ENDINGS:
            raise InvalidInput(f"{output.name} would be a folder of files: name it without that ending.")
        if not isinstance(output, Local):
            raise InvalidInput(f"{output} would be a folder: name it with --output-dir.")
        if os.path.lexists(output.path) and (not output.is_folder() or output.names()):
            raise InvalidInput(f"{output} exists: the kept files need a new or empty folder.")
        return None
    kind, *others = sorted(kinds, key=lambda kind: kind.KIND)
    if others or not issubclass(kind, FileShard):
        found = " and ".join(each.KIND for each in (kind, *others))
        raise InvalidInput(f"One output needs inputs of one kind, not {found}: use --output-dir.")
    if output.is_folder():
        raise InvalidInput(f"{output} is a folder: name a file, or use --output-dir.")
    _check_ending(output, kind.ENDINGS, f"{kind.KIND}, as the input is")
    return kind


@contextlib.contextmanager
def table(place: Place, header: Sequence[str]) -> Iterator[Callable[..., object]]:
    """Give a function that takes the cells of a row."""
    with place.create_named() as file, packing(file, place.name) as stream:
        dialect = csv.excel_tab if ending_of(place.name) == ".tsv" else csv.excel
        rows = csv.writer(codecs.getwriter("utf-8")(stream), dialect)
        rows.writerow(header)
        yield lambda *cells: rows.writerow([as_text(c) if isinstance(c, str) else c for c in cells])


def _check_ending(place: Place, endings: Sequence[str], content: str) -> None:
    if ending_of(place.name) in _KNOWN_ENDINGS.difference(endings):
        raise InvalidInput(f"{place.name} would hold {content}: end its name in {endings[0]}.")
    if place.is_folder():
        raise InvalidInput(f"{place} is a folder: name a file.")
