"""Loose files, each of which is one page or none."""

import shutil
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from urlseen.api.matches import Page
from urlseen.corpus.formats.base import Document, Record, Shard
from urlseen.corpus.places import Place, Stamp
from urlseen.pages.documents import PAGE_SUFFIXES, Fields, decode_page, read_file
from urlseen_bloom.errors import Conflict


class File(NamedTuple):
    place: Place
    label: str
    name: str  # its id, and its path in an output folder
    stamp: Stamp
    # Such as an editor's checkpoint, which must not be the one copy that is kept.
    is_hidden: bool = False

    @property
    def is_page(self) -> bool:
        return not self.is_hidden and self.name.lower().endswith(PAGE_SUFFIXES)


@dataclass(frozen=True)
class Files(Shard):
    """Some neighbouring files of the input at `place`."""

    files: tuple[File, ...]
    KIND = "folders and pages"

    @staticmethod
    def stamp_of(files: tuple[File, ...]) -> Stamp:
        return Stamp(sum(file.stamp.size for file in files), "")

    def identity(self) -> object:
        return self.place.resolved().path, [(file.label, file.name, file.stamp) for file in self.files]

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


def _open(file: File) -> Document:
    def page() -> Page:
        with file.place.open() as stream:
            return decode_page(file.name, *read_file(stream, file.name))

    if file.is_page:
        return Document(file.label, file.name, page)
    return Document(
        file.label, other="hidden files" if file.is_hidden else "files that are neither pages nor shards"
    )
