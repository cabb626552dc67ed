"""Folders of source files as shards, in which a document is a file, or all the files of a submission."""

import itertools
import logging
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from urlseen.api.matches import Page
from urlseen.corpus.formats.base import Document, Record, Shard, printable
from urlseen.corpus.formats.files import File, Files, read_page
from urlseen.corpus.inputs import Input, format_by_ending, list_shards
from urlseen.corpus.places import Place
from urlseen.pages import code
from urlseen.pages.documents import PAGE_SUFFIXES, Fields
from urlseen.pages.search import Search, Submission
from urlseen_bloom.errors import InvalidInput

_DOCUMENTS_PER_SHARD = 500

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    id: str
    label: str
    files: tuple[File, ...] = ()
    is_submission: bool = False
    # For what is no document: what it is instead.
    other: str = ""

    def page(self) -> Page:
        if self.is_submission:
            return Submission(self.id, files=_readable(self.files))
        return _read(self.files[0].place, self.id, self.files[0].encoding)


@dataclass(frozen=True)
class _Sources(Files):
    entries: tuple[_Entry, ...]

    def identity(self) -> object:
        return super().identity(), [(entry.id, len(entry.files), entry.other) for entry in self.entries]

    def records(self, fields: Fields) -> Iterator[Record]:
        for entry in self.entries:
            page = None if entry.other else entry.page
            yield Record(partial(Document, entry.label, entry.id, page, entry.other))


def list_sources(
    language: str | None, as_submissions: bool, inputs: Sequence[Input], fields: Fields, spool: Place
) -> list[Shard]:
    """Return the shards of a run over code. Where the inputs are shards already, a row is a source file."""
    if not as_submissions and all(map(_holds_rows, inputs)):
        return list_shards(inputs, fields, spool)
    if stream := next((given for given in inputs if given.is_stream), None):
        raise InvalidInput(f"{stream.label} is a stream: name source files, or folders of them.")
    if as_submissions and len(inputs) == 1:
        inputs = _inside(inputs[0])
    opened = [
        given.place if given.is_folder and not as_submissions else given.place.parent for given in inputs
    ]
    base = posixpath.commonpath([posixpath.normpath("/" + place.path) for place in opened] or ["/"])
    entries: list[tuple[str, _Entry]] = []
    seen: set[Place] = set()
    for given, place in zip(inputs, opened, strict=True):
        origin = given.label if place == given.place else posixpath.dirname(given.label.rstrip("/")) or "."
        # A file that is named twice would be a copy of itself.
        files = [file for file in _files(given) if file.place.resolved() not in seen]
        seen.update(file.place.resolved() for file in files)
        entries += [(origin, entry) for entry in _entries(given, files, base, language, as_submissions)]
    shards: list[Shard] = []
    for origin, group in itertools.groupby(entries, lambda pair: pair[0]):
        while some := tuple(entry for _, entry in itertools.islice(group, _DOCUMENTS_PER_SHARD)):
            sources = tuple(file for entry in some for file in entry.files)
            shards.append(_Sources(opened[0], origin, "", Files.stamp_of(sources), sources, some))
    return shards


def read_input(given: Input, search: Search) -> Page:
    """Return a file as a page, or a folder of code as a submission."""
    if given.is_folder and not search.is_code:
        raise InvalidInput(f"{given.label} is a folder: name a file, or give --code for a folder of code.")
    pages = _read_all(given, search)
    return Submission(given.label, files=pages) if given.is_folder else pages[0]


def with_starter(search: Search, starter: Sequence[Input]) -> Search:
    return search.ignoring(page for given in starter for page in _read_all(given, search))


def _read_all(given: Input, search: Search) -> tuple[Page, ...]:
    if not given.is_folder:
        try:
            return (_read(given.place, given.label, given.encoding, search.is_code),)
        except InvalidInput as error:
            raise InvalidInput(f"{given.label}: {error}") from None
    files = [
        f for f in _files(given) if (not _why_not_source(f, search.language) if search.is_code else f.is_page)
    ]
    if not (pages := _readable(files, search.is_code)):
        raise InvalidInput(f"{given.label} has no {'source files' if search.is_code else 'pages'}.")
    return pages


def _holds_rows(given: Input) -> bool:
    if not given.is_folder:
        return given.is_stream or bool(format_by_ending(given.place.name))
    names = [name for name in given.place.files() if "/." not in f"/{name}"]
    # Beside shards there may be a README or a manifest, and beside code there may be data.
    others = [
        name for name in names if not format_by_ending(name) and not name.lower().endswith(PAGE_SUFFIXES)
    ]
    return any(map(format_by_ending, names)) and not any(map(code.language_of, others))


def _inside(given: Input) -> list[Input]:
    if not given.is_folder:
        raise InvalidInput("--submissions needs a folder of submissions, or several submissions.")
    places = [given.place / name for name in sorted(given.place.names()) if not name.startswith(".")]
    return [
        Input(posixpath.join(given.label, printable(p.name)), p, p.is_folder(), given.encoding)
        for p in places
    ]


def _files(given: Input) -> Iterator[File]:
    if not given.is_folder:
        yield File(
            given.place, given.label, printable(given.place.name), given.place.stamp(), False, given.encoding
        )
        return
    for name, stamp in sorted(given.place.files().items(), key=lambda item: item[0].split("/")):
        if stamp:
            shown = printable(name)
            yield File(
                given.place / name,
                posixpath.join(given.label, shown),
                shown,
                stamp,
                "/." in f"/{name}",
                given.encoding,
            )


def _entries(
    given: Input, files: list[File], base: str, language: str | None, as_submission: bool
) -> Iterator[_Entry]:
    def id_of(place: Place) -> str:
        return printable(posixpath.relpath(posixpath.normpath("/" + place.path), base))

    sources = []
    for file in files:
        if other := _why_not_source(file, language):
            yield _Entry("", file.label, other=other)
        elif as_submission and given.is_folder:
            sources.append(file)
        else:
            yield _Entry(id_of(file.place), file.label, (file,))
    if sources:
        yield _Entry(id_of(given.place), given.label, tuple(sources), is_submission=True)
    elif as_submission and given.is_folder:
        log.warning("The submission %s has no source files.", given.label)


def _why_not_source(file: File, language: str | None) -> str:
    if file.is_hidden:
        return "hidden files"
    if language:
        return "" if code.may_be_in(language, file.name) else f"files in another language than {language}"
    return "" if code.language_of(file.name) else "files whose names say no language"


def _readable(files: Sequence[File], is_code: bool = True) -> tuple[Page, ...]:
    pages = []
    for file in files:
        try:
            pages.append(_read(file.place, file.name, file.encoding, is_code))
        except InvalidInput as error:
            log.warning("%s: %s Left out.", file.label, error)
    return tuple(pages)


def _read(place: Place, id: str, encoding: str | None, is_code: bool = True) -> Page:
    with place.open() as stream:
        return read_page(stream, id, encoding, is_code)
