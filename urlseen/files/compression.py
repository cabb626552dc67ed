"""Compressed streams: known by their first bytes when read, and by their ending when written."""

import bz2
import contextlib
import gzip
import io
import lzma
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

from urlseen.files.zstd import zstd

# What reading a truncated or corrupt stream raises.
BROKEN = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError, lzma.LZMAError, zipfile.BadZipFile)
ZIP_START = b"PK\x03\x04"
_BUFFER_BYTES, _PACKED_BYTES = 256 * 1024, 32 * 1024
# Of ISA-L. Files are 5 to 10% larger than by gzip's default, which takes ten times as long.
_GZIP_LEVEL = 2
# `zstd --long=31`, as some public dumps are made.
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
_ZSTD_FRAME = b"\x28\xb5\x2f\xfd"
# The frame in which a .warc.zst carries its dictionary (IIPC, Zstandard Compression for WARC Files).
_ZSTD_DICTIONARY = b"\x5d\x2a\x4d\x18"
_MAX_DICTIONARY_BYTES = 16 * 1024 * 1024


class Codec(NamedTuple):
    endings: tuple[str, ...]
    start: bytes  # a pattern
    reader: Callable[[IO[bytes]], Any]
    writer: Callable[[IO[bytes]], Any] | None


class _Streams(io.RawIOBase):
    """Compressed streams in a row. Python's readers take a damaged later one for rubbish, and just end."""

    def __init__(self, file: IO[bytes], decompressor: Callable[[], Any], taken: bytes = b"") -> None:
        """`taken` is the start of the file, if that has been read already."""
        self._file, self._new = file, decompressor
        self._stream: Any = SimpleNamespace(eof=True, unused_data=taken)
        self._position = 0
        self._error: Exception | None = None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._error:
            raise self._error
        try:
            content = self._next(len(buffer))
        except (*BROKEN, OSError) as error:
            self._error = error
            raise
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def _next(self, size: int) -> bytes:
        while True:
            if self._stream.eof:
                packed = self._stream.unused_data
                # xz may have zeros between its streams, and tape pads any file with them.
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._file.read(_PACKED_BYTES)):
                        self._stream = SimpleNamespace(eof=True, unused_data=b"")
                        return b""
                self._stream = self._new()
            elif not self._stream.needs_input:
                packed = b""
            elif not (packed := self._file.read(_PACKED_BYTES)):
                raise EOFError("it ends in the middle of a compressed stream")
            if content := self._stream.decompress(packed, size):
                return bytes(content)


def _reader(decompressor: Callable[[], Any], taken: bytes = b"") -> Callable[[IO[bytes]], Any]:
    return lambda file: io.BufferedReader(_Streams(file, decompressor, taken), _BUFFER_BYTES)


def _read_zstd(file: IO[bytes]) -> Any:
    taken, dictionary = file.read(8), None
    if taken.startswith(_ZSTD_DICTIONARY):
        content = file.read(min(int.from_bytes(taken[4:], "little"), _MAX_DICTIONARY_BYTES))
        taken += content
        if content.startswith(_ZSTD_FRAME):
            content = zstd.ZstdDecompressor().decompress(content, _MAX_DICTIONARY_BYTES)
        # Other programs put other things in such a frame.
        with contextlib.suppress(ValueError):
            dictionary = zstd.ZstdDict(content)
    return _reader(partial(zstd.ZstdDecompressor, dictionary, _ZSTD_OPTIONS), taken)(file)


def _only_member(file: IO[bytes]) -> str | None:
    """Return the name of the one file in a zip. A workbook is a zip too, but of several files."""
    try:
        names = zipfile.ZipFile(file).namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        names = []
    file.seek(0)
    # macOS adds a hidden file beside each.
    names = [name for name in names if posixpath.basename(name)[:1] not in ("", ".")]
    return names[0] if len(names) == 1 else None


def _read_zip(file: IO[bytes]) -> Any:
    name = _only_member(file) or ""
    try:
        return zipfile.ZipFile(file).open(name)
    except RuntimeError:
        raise zipfile.BadZipFile("the zip needs a password, or a method that Python lacks") from None


def is_zip_member(content: object) -> bool:
    return isinstance(content, zipfile.ZipExtFile)


def _write_gzip(file: IO[bytes]) -> Any:
    from isal import igzip

    writer: Callable[..., Any] = igzip.GzipFile
    return writer("", "wb", _GZIP_LEVEL, file, mtime=0)


_CODECS = (
    Codec(
        (".gz", ".gzip"),
        rb"\x1f\x8b",
        # Quicker readers can lose the last whole records of a truncated file.
        lambda file: gzip.GzipFile(fileobj=file, mode="rb"),
        _write_gzip,
    ),
    Codec(
        (".zst", ".zstd"),
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        _read_zstd,
        lambda file: zstd.ZstdFile(file, "w", options={zstd.CompressionParameter.checksum_flag: 1}),
    ),
    Codec(
        (".bz2",), rb"BZh[1-9](1AY&SY|\x17rE8)", _reader(bz2.BZ2Decompressor), partial(bz2.BZ2File, mode="w")
    ),
    Codec((".xz",), rb"\xfd7zXZ\0", _reader(lzma.LZMADecompressor), partial(lzma.LZMAFile, mode="w")),
    # Zips cannot be joined as the others' members can, so `archiving` writes it.
    Codec((".zip",), ZIP_START, _read_zip, None),
)


def split_ending(name: str) -> tuple[str, str]:
    """Return a name in lower case without the ending of its compression, and that ending or ""."""
    name = name.lower()
    ending = next((ending for codec in _CODECS for ending in codec.endings if name.endswith(ending)), "")
    return name.removesuffix(ending), ending


def compression_of(file: Any) -> str:
    """Return the usual ending of a buffered file's compression, or ""."""
    start = file.peek(10)
    ending = next((codec.endings[0] for codec in _CODECS if re.match(codec.start, start)), "")
    return "" if ending == ".zip" and not _only_member(file) else ending


def inflated(file: IO[bytes]) -> Any:
    """Return a reader of a file's content, which is the file itself if that is not compressed."""
    ending = compression_of(file)
    return _codec(ending).reader(file) if ending else file


@contextlib.contextmanager
def deflating(file: IO[bytes], ending: str) -> Iterator[IO[bytes]]:
    """Give a writer that adds one compressed member to `file`."""
    if not ending or not (make := _codec(ending).writer):
        yield file
        return
    with io.BufferedWriter(make(file), _BUFFER_BYTES) as writer:
        yield writer


@contextlib.contextmanager
def archiving(file: IO[bytes], name: str, ending: str) -> Iterator[IO[bytes]]:
    """Give a writer of the one file in the zip called `name`, or `file` itself for any other ending."""
    if ending != ".zip":
        yield file
        return
    inner = re.sub(r"(?i)(?<=.)\.zip$", "", posixpath.basename(name)).encode(errors="replace").decode()
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open(inner, "w", force_zip64=True) as member,
    ):
        yield member


@contextlib.contextmanager
def packing(file: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """Give a writer of a whole file, which compresses as the ending of `name` says."""
    ending = split_ending(name)[1]
    with archiving(file, name, ending) as member, deflating(member, ending) as writer:
        yield writer


def _codec(ending: str) -> Codec:
    return next(codec for codec in _CODECS if ending in codec.endings)
