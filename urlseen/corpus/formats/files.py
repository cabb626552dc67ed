"""Loose files, each of which is one page or none."""

import shutil
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

from urlseen.api.matches import Page
from urlseen.corpus.formats.base import Damaged, Document, Record, Shard, damage
from urlseen.corpus.places import Place, Stamp
from urlseen.files.compression import inflated, split_ending
from urlseen.files.opening import as_text
from urlseen.pages.documents import PAGE_SUFFIXES, Fields, decode_page, read_file
from urlseen_bloom.errors import Conflict, InvalidInput


class File(NamedTuple):
    place: Place
    label: str
    name: str  # its id, and its path in an output folder
    stamp: Stamp
    # Such as an editor's checkpoint, which must not be the one copy that is kept.
    is_hidden: bool = False
    encoding: str | None = None  # in place of what the page declares

    @property
    def is_page(self) -> bool:
        return not self.is_hidden and split_ending(self.name)[0].endswith(PAGE_SUFFIXES)


@dataclass(frozen=True)
class Files(Shard):
    """Some neighbouring files of the input at `place`."""

    files: tuple[File, ...]
    KIND = "folders and pages"

    @staticmethod
    def stamp_of(files: tuple[File, ...]) -> Stamp:
        return Stamp(sum(file.stamp.size for file in files), "")

    def identity(self) -> object:
        return self.place.resolved().path, [
            (file.label, file.name, file.stamp, file.encoding) for file in self.files
        ]

    def records(self, fields: Fields) -> Iterator[Record]:
        for file in self.files:
            yield Record(partial(_open, file))

    def write_into(self, folder: Place, dropped: Container[int]) -> None:
        for index, file in enumerate(self.files):
            if index in dropped:
                # An earlier run may have kept it.
                if not (folder / file.name).is_folder():
                    (folder / file.name).remove()
            else:
                with file.place.open() as source, (folder / file.name).create(sync=False) as output:
                    shutil.copyfileobj(source, output)

    def sources(self) -> list[Place]:
        return [file.place for file in self.files]

    def outputs(self) -> list[str]:
        return [file.name for file in self.files]

    def check_unchanged(self) -> None:
        for file in self.files:
            if file.place.stamp() != file.stamp:
                raise Conflict(f"{file.label} changed while it was being read: run the command again.")


def read_page(file: IO[bytes], name: str, encoding: str | None, is_code: bool = False) -> Page:
    """Read a file that holds one page, and may be compressed. As code, HTML keeps its markup."""
    try:
        with damage():
            content = inflated(file)
            content = as_text(content, encoding).utf8 if encoding else content
            body, content_type = read_file(content, split_ending(name)[0])
    except Damaged as error:
        raise InvalidInput(f"The compressed file is damaged: {error}.") from None
    content_type = "text/plain" if is_code else content_type
    return decode_page(name, body, f"{content_type}; charset=utf-8" if encoding else content_type)


def _open(file: File) -> Document:
    def page() -> Page:
        with file.place.open() as stream:
            return read_page(stream, file.name, file.encoding)

    if file.is_page:
        return Document(file.label, file.name, page)
    return Document(
        file.label, other="hidden files" if file.is_hidden else "files that are neither pages nor shards"
    )
