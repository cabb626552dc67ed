"""A user's file as a stream of UTF-8, however it was compressed and encoded."""

import codecs
import contextlib
import dataclasses
import io
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from urlseen.api import limits
from urlseen.files import compression
from urlseen_bloom.errors import InvalidInput, TooLarge

STDIN = "-"
READ_BYTES = 256 * 1024
ENCODING_ADVICE = "Name the encoding with --encoding, such as cp1252, gb18030 or utf-16-le."
_START_BYTES = 128
_MARK, _MARKED = "\ufeff", ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# Bytes that are not of their encoding become one that is not UTF-8, so they spoil only their own line.
codecs.register_error("urlseen.spoil", lambda error: ("\udcff", getattr(error, "end", 0)))

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".jl": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".xlsm", ".ods", ".numbers")


@dataclasses.dataclass(frozen=True)
class Reading:
    """What the user says about a file, where that cannot be found out."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None
    # For a table of records.
    header_line: int | None = None
    pad_rows: bool = False
    # For seeds.
    column: str | None = None
    domains: bool = False
    whole_lines: bool | None = None

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> Self:
        return cls(**{x.name: options.pop(x.name) for x in dataclasses.fields(cls) if x.name in options})


class Opened(NamedTuple):
    content: io.BufferedReader
    format: str | None  # one of FORMATS, if the file's first bytes or its ending name one


class Text(NamedTuple):
    utf8: io.BufferedReader
    encoding: str
    has_mark: bool


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Opened]:
    """Open a file or standard input, and undo its compression. Errors in the block get the file's name."""
    name = os.fspath(path)
    try:
        with contextlib.ExitStack() as stack:
            file: Any = (
                sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb", READ_BYTES))
            )
            yield _unpacked(file, name)
    except InvalidInput as error:
        raise type(error)(f"{label(name)}: {error}") from None
    except (*compression.BROKEN, OSError) as error:
        # bz2 reports bad data as a bare OSError. A failure of the disk has a number.
        if getattr(error, "errno", None):
            raise
        raise InvalidInput(f"{label(name)}: The compressed file is damaged: {error}.") from None


def label(path: str) -> str:
    return "standard input" if path == STDIN else path


def ending_of(name: str) -> str:
    """Return the ending that names a file's format: .csv for shops.CSV.gz."""
    return os.path.splitext(compression.split_ending(name)[0])[1]


def _unpacked(file: Any, name: str) -> Opened:
    if file.peek(4).startswith(compression.ZIP_START) and not file.seekable():
        file = io.BufferedReader(io.BytesIO(file.read()))  # A zip is read from its end.
    if (content := compression.inflated(file)) is not file:
        name = content.name if compression.is_zip_member(content) else name
        content = io.BufferedReader(content, READ_BYTES)
    if (ending := ending_of(name)) in OTHER_SPREADSHEETS:
        raise InvalidInput(f"{ending} is not supported. Save it as .xlsx or .csv.")
    if content.peek(4).startswith(compression.ZIP_START):
        return Opened(content, "xlsx")
    return Opened(content, "parquet" if content.peek(5).startswith(b"PAR1\x15") else FORMATS.get(ending))


def as_text(content: Any, encoding: str = "utf-8") -> Text:
    """Return a stream in UTF-8, without its byte-order mark. A mark overrules `encoding`, as in a browser."""
    try:
        "".encode(encoding)
        encoding = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise InvalidInput(f"There is no encoding {encoding!r}: try cp1252, gb18030 or utf-16.") from None
    marked = next((name for name in _MARKED if content.peek(4).startswith(_MARK.encode(name))), None)
    if marked:
        content.read(len(_MARK.encode(marked)))
    encoding = marked or ("utf-16-le" if encoding == "utf-16" else encoding)
    utf8 = content if encoding == "utf-8" else io.BufferedReader(_Recoded(content, encoding), READ_BYTES)
    return Text(utf8, encoding, bool(marked))


class _Recoded(io.RawIOBase):
    """Unlike `codecs.EncodedFile`, this passes on what has come down a pipe without waiting for more."""

    def __init__(self, content: io.BufferedReader, encoding: str) -> None:
        self._content, self._ready = content, io.BytesIO()
        self._decode = codecs.getincrementaldecoder(encoding)("urlseen.spoil").decode

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._ready.readinto(buffer)):
            piece = self._content.read1(READ_BYTES)
            try:
                recoded = self._decode(piece, not piece).encode(errors="surrogateescape")
            except UnicodeError as error:
                raise InvalidInput(f"It cannot be decoded ({error}). {ENCODING_ADVICE}") from None
            if not piece and not recoded:
                break
            self._ready = io.BytesIO(recoded)
        return size


def read_whole(text: Text) -> bytes:
    """Return all of a text, or name its first line that is not in its encoding."""
    content = text.utf8.read()
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"Line {line} is not {text.encoding} text. {ENCODING_ADVICE}") from None
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise InvalidInput(f"Line {line} holds a zero byte. If the file is text, try --encoding utf-16-le.")
    return content


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:_START_BYTES]


def runs(utf8: io.BufferedReader) -> Iterator[bytes]:
    """Yield runs of whole lines as they arrive, with line feeds between the lines and none after the last."""
    rest, after_return = b"", False
    while piece := utf8.read1(READ_BYTES):
        # A CRLF may lie across two pieces.
        text = with_line_feeds(piece.removeprefix(b"\n") if after_return else piece)
        after_return = piece.endswith(b"\r")
        whole, newline, rest = (rest + text).rpartition(b"\n")
        if newline:
            yield whole
        if len(rest) > limits.MAX_BODY_BYTES:
            raise TooLarge(f"It has a line of over {limits.MAX_BODY_BYTES:,} bytes. Give a URL a line.")
    yield rest


def with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
