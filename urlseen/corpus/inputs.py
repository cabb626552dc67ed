"""From what the user named to shards, in the order in which they count."""

import contextlib
import hashlib
import itertools
import posixpath
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from urlseen.corpus.formats.base import COPY_BYTES, Damaged, FileShard, Shard, damage, printable
from urlseen.corpus.formats.files import File, Files
from urlseen.corpus.formats.json_lines import MAX_LINE_BYTES, JsonLines
from urlseen.corpus.formats.parquet import Parquet
from urlseen.corpus.formats.warc import Warc
from urlseen.corpus.places import Place, locate
from urlseen.files.compression import compression_of, inflated, split_ending
from urlseen.files.opening import as_text, ending_of
from urlseen.pages.documents import PAGE_SUFFIXES, Fields, parse_line, row_page
from urlseen_bloom.errors import InvalidInput

FORMATS: tuple[type[FileShard], ...] = (JsonLines, Parquet, Warc)
WORK_ENDING = ".urlseen-work"
_FILES_PER_SHARD = 500


class Input(NamedTuple):
    label: str
    place: Place
    is_folder: bool
    encoding: str | None = None

    @property
    def is_stream(self) -> bool:
        return self.label == "-" or self.place.is_stream()

    @property
    def is_loose(self) -> bool:
        return self.is_folder or split_ending(self.place.name)[0].endswith(PAGE_SUFFIXES)


def find_inputs(names: Sequence[str], encoding: str | None = None) -> list[Input]:
    found: dict[Place, Input] = {}
    for name in names:
        place = locate(name, dash="/dev/stdin")
        given = Input(printable(name), place, place.is_folder(), encoding)
        if not given.is_folder and not given.is_stream:
            place.stamp()  # Raises if it is missing.
        found.setdefault(place.resolved(), given)
    return list(found.values())


def format_by_ending(name: str) -> type[FileShard] | None:
    return next((kind for kind in FORMATS if split_ending(name)[0].endswith(kind.ENDINGS)), None)


def list_shards(inputs: Sequence[Input], fields: Fields, spool: Place) -> list[Shard]:
    """Streams are copied into `spool`, because each shard is read more than once."""
    folders = [_plain(given.place if given.is_folder else given.place.parent) for given in inputs]
    named = [folder for folder, given in zip(folders, inputs, strict=True) if not given.is_stream]
    base = posixpath.commonpath(named or ["/"])
    shards: list[Shard] = []
    long_names: list[str] = []
    first_of: dict[Place, File] = {}
    for number, (given, folder) in enumerate(zip(inputs, folders, strict=True)):
        if given.is_stream:
            shards.append(_spooled(given, spool / str(number)))
            long_names.append(f"{number}-{shards[-1].name}")
            continue
        above = posixpath.relpath(folder, base)
        encoding = given.encoding or "utf-8"
        # A file that is named twice would be a copy of itself.
        files = [f for f in _files(given) if first_of.setdefault(f.place.resolved(), f) is f]
        kinds = [_format_in_folder(f, fields) if given.is_loose else _format_of(f.place) for f in files]
        for kind, group in itertools.groupby(zip(kinds, files, strict=True), lambda pair: pair[0]):
            pairs = [(file, posixpath.normpath(f"{above}/{file.name}")) for _, file in group]
            if kind:
                shards += [kind(f.place, f.label, f.name, f.stamp, encoding=encoding) for f, _ in pairs]
                long_names += [name for _, name in pairs]
                continue
            for start in range(0, len(pairs), _FILES_PER_SHARD):
                some = tuple(file._replace(name=name) for file, name in pairs[start:][:_FILES_PER_SHARD])
                shards.append(Files(given.place, given.label, "", Files.stamp_of(some), some))
                long_names.append("")
    names = [name for shard in shards for name in shard.outputs()]
    if len(set(names)) < len(names):
        return [replace(shard, name=name) for shard, name in zip(shards, long_names, strict=True)]
    return shards


def _plain(place: Place) -> str:
    return posixpath.normpath("/" + place.path.lstrip("/"))


def _files(given: Input) -> Iterator[File]:
    if not given.is_folder:
        yield File(given.place, given.label, given.place.name, given.place.stamp(), False, given.encoding)
        return
    for name, stamp in sorted(given.place.files().items(), key=lambda item: item[0].split("/")):
        label, is_hidden = posixpath.join(given.label, printable(name)), "/." in f"/{name}"
        if stamp and f"{WORK_ENDING}/" not in name:
            yield File(given.place / name, label, name, stamp, is_hidden, given.encoding)
        elif not stamp and not is_hidden and format_by_ending(name):
            raise InvalidInput(
                f"{label} is a link that leads nowhere: restore the shard, or remove the link."
            )


def _format_of(place: Place) -> type[FileShard]:
    try:
        start = _first_line(place, 5)
    except Damaged:
        start = b""
    if start.startswith(b"PAR1"):
        return Parquet
    if start == b"WARC/":
        return Warc
    return JsonLines if start.lstrip().startswith(b"{") else format_by_ending(place.name) or JsonLines


def _format_in_folder(file: File, fields: Fields) -> type[FileShard] | None:
    """Return None for a file that is no shard."""
    ending = ending_of(file.place.name)
    if file.is_hidden:
        return None
    if ending != ".json" and ending[1:].isalpha():
        return format_by_ending(file.name)
    if (kind := _format_of(file.place)) is not JsonLines:
        return kind
    # Beside shards that end in .json lie manifests, which would lose each line that is not an object.
    try:
        row_page("", parse_line(_first_line(file.place, MAX_LINE_BYTES, file.encoding)), fields)
    except InvalidInput:
        return None
    except Damaged:
        pass  # Reading it will say so.
    return JsonLines


def _first_line(place: Place, limit: int, encoding: str | None = None) -> bytes:
    with place.open() as file, damage():
        stream = as_text(inflated(file), encoding or "utf-8").utf8
        return next((line for line in iter(lambda: stream.readline(limit), b"") if line.strip()), b"")


def _spooled(given: Input, copy: Place) -> Shard:
    content = hashlib.blake2b(digest_size=16)
    with (
        contextlib.nullcontext(sys.stdin.buffer) if given.label == "-" else given.place.open() as stream,
        copy.create(sync=False) as file,
    ):
        while piece := stream.read(COPY_BYTES):
            content.update(piece)
            file.write(piece)
    kind = _format_of(copy)
    with copy.open() as file:
        ending = kind.ENDINGS[0] + compression_of(file)
    name = given.place.name if format_by_ending(given.place.name) else given.place.name + ending
    return kind(
        copy,
        given.label,
        name,
        copy.stamp(),
        stream_digest=content.hexdigest(),
        encoding=given.encoding or "utf-8",
    )
