"""What deduplicating a crawl writes. Each output appears whole, or not at all."""

import codecs
import contextlib
import csv
import gzip
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from urlseen.pages.sources import Files, Item, JsonLines, Source
from urlseen.spreadsheet import as_text
from urlseen_bloom.errors import InvalidInput
from urlseen_bloom.files import atomic_file

Keep = Callable[[Source, Item], None]
_GZIP_LEVEL = 6


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for output in filter(None, outputs):
        if output.resolve() in taken and not output.is_char_device():
            raise InvalidInput(f"{output} is also an input or another output: choose another name.")
        if output.is_file() and any(output.resolve().is_relative_to(folder) for folder in taken):
            raise InvalidInput(f"{output} is also an input, in a folder: choose a name outside it.")
        taken.add(output.resolve())


def kept_pages(path: Path, sources: Sequence[Source]) -> contextlib.AbstractContextManager[Keep]:
    """Give a function that copies an item, unchanged, to an output of the same kind as the sources."""
    kinds = {type(source) for source in sources}
    if len(kinds) > 1:
        raise InvalidInput("One output needs inputs of one kind: JSON Lines, WARC, or folders and pages.")
    if Files in kinds:
        return _folder(path)
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder: name a file for the kept pages.")
    return _file(path, member_each=JsonLines not in kinds)


@contextlib.contextmanager
def clusters_table(path: Path) -> Iterator[Callable[[str, str], object]]:
    with atomic_file(path) as file:
        table = csv.writer(codecs.getwriter("utf-8")(file))
        table.writerow(["id", "cluster"])
        yield lambda id, cluster: table.writerow([as_text(id), as_text(cluster)])


@contextlib.contextmanager
def _file(path: Path, member_each: bool) -> Iterator[Keep]:
    with atomic_file(path) as file:

        def new_member() -> gzip.GzipFile:
            return gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)

        def keep_in_own_member(source: Source, item: Item) -> None:
            with new_member() as member:
                member.writelines(source.original(item))

        if path.suffix.lower() != ".gz":
            yield lambda source, item: file.writelines(source.original(item))
        elif member_each:
            # Readers of WARC seek to a record, and so need each in a gzip member of its own.
            yield keep_in_own_member
        else:
            with new_member() as lines:
                yield lambda source, item: lines.writelines(source.original(item))


@contextlib.contextmanager
def _folder(path: Path) -> Iterator[Keep]:
    path = path.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InvalidInput(f"{path} exists: the kept files need a new or empty folder.")
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        partial = Path(scratch, "kept")
        partial.mkdir(0o700)

        def keep(source: Source, item: Item) -> None:
            (partial / item.id).parent.mkdir(parents=True, exist_ok=True)
            with (partial / item.id).open("wb") as copy:
                copy.writelines(source.original(item))

        yield keep
        partial.replace(path)
