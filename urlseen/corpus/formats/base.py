"""What every format of shard offers."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, ClassVar, NamedTuple

from urlseen.api.matches import Page
from urlseen.corpus.places import Place, Stamp
from urlseen.corpus.progress import reached
from urlseen.files.compression import BROKEN, archiving, compression_of
from urlseen.pages.documents import Fields
from urlseen_bloom.errors import Conflict, InvalidInput

COPY_BYTES = 1024 * 1024
_RECORDS_PER_REPORT = 256


class Damaged(Exception):
    """A shard cannot be read past this point."""

    def __init__(self, cause: str, spoils_the_rest: bool = False) -> None:
        super().__init__(cause)
        # A checksum comes after what it covers, and a wrong bit may take long to show.
        self.spoils_the_rest = spoils_the_rest


class Document(NamedTuple):
    """A record, looked into. A page has an id, and `page` may refuse it with InvalidInput."""

    where: str  # for messages
    id: str = ""
    page: Callable[[], Page] | None = None
    # For what is no page: what it is instead, or why it is left out.
    other: str = ""
    fault: str = ""


class Links(NamedTuple):
    """How a WARC record is tied to others, by hashes of their names."""

    id: int
    # Whether it only describes another record, as a request does.
    is_attendant: bool
    # The ids of records that were captured together with it.
    companions: Sequence[int]
    # What a revisit may call it, and what it calls the records that it cannot be read without.
    names: Sequence[int]
    needs: Sequence[int]


class Record(NamedTuple):
    # Not yet called, because each pass wants only some of the records.
    open: Callable[[], Document]
    links: Callable[[], Links] | None = None


@dataclass(frozen=True)
class Shard(ABC):
    place: Place
    label: str  # as the user named it
    name: str  # its path in an output folder
    stamp: Stamp
    # Of its content, if `place` is only our copy of a stream.
    stream_digest: str = field(default="", kw_only=True)
    encoding: str = field(default="utf-8", kw_only=True)
    KIND: ClassVar[str]
    ENDINGS: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def records(self, fields: Fields) -> Iterator[Record]:
        """Yield the records in order, the same on every pass. Raise Damaged where that cannot go on."""

    @abstractmethod
    def write_into(self, folder: Place, dropped: Container[int]) -> None:
        """Copy all but the records with these indices into a folder, under the shard's own name."""

    def identity(self) -> object:
        """Return what must be the same for earlier work on this shard to hold."""
        return (
            self.KIND,
            self.name,
            self.label,
            self.encoding,
            self.stream_digest or (self.place.resolved().path, self.stamp),
        )

    def sources(self) -> list[Place]:
        return [self.place]

    def outputs(self) -> list[str]:
        return [self.name]

    def check_unchanged(self) -> None:
        if self.place.stamp() != self.stamp:
            raise Conflict(f"{self.label} changed while it was being read: run the command again.")

    def note_position(self, file: IO[bytes], index: int) -> None:
        if not index % _RECORDS_PER_REPORT:
            reached(file.tell() / max(self.stamp.size, 1))


class FileShard(Shard):
    """A shard that is one file."""

    @classmethod
    @abstractmethod
    def copy(cls, shards: Iterable["Kept"], output: IO[bytes], compression: str) -> None:
        """Write the kept records of shards of this format, unchanged, as one file."""

    def write_into(self, folder: Place, dropped: Container[int]) -> None:
        with self.place.open() as file:
            compression = compression_of(file)
        with (folder / self.name).create() as file, archiving(file, self.name, compression) as output:
            self.copy([Kept(self, dropped)], output, compression)
            self.check_unchanged()


class Kept(NamedTuple):
    shard: Shard
    dropped: Container[int]


@contextlib.contextmanager
def damage(*errors: type[Exception]) -> Iterator[None]:
    """Turn these errors, and those of a broken compressed stream, into Damaged."""
    broken: tuple[type[Exception], ...] = (*BROKEN, *errors)
    try:
        yield
    except InvalidInput:
        raise
    except broken as error:
        raise Damaged(f"{error!s:.200}", not isinstance(error, EOFError)) from None
    except OSError as error:
        # As bz2 and Arrow report bad data. A failure of the disk or the network has a number or a subclass.
        if type(error) is OSError and error.errno is None:
            raise Damaged(f"{error!s:.200}", spoils_the_rest=True) from None
        raise


def printable(text: str) -> str:
    """Spell out the halves of characters that file names and JSON can hold, and UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
