"""Lists of URLs that programs publish: sitemaps (sitemaps.org), and the CDX indexes of web archives."""

import re
from collections.abc import Iterator
from xml.parsers import expat

import msgspec

from urlseen.files import json_rows
from urlseen.files.opening import READ_BYTES, Reading, Text
from urlseen.files.seeds import columns
from urlseen.files.seeds.cells import Seeds
from urlseen.files.seeds.lines import Lines
from urlseen_bloom.errors import InvalidInput

# A legend, or a key and the time of a capture.
CDX = re.compile(r"\s*(CDX( [a-zA-Z])+\s*$|!meta |\S+ \d{14}(\d{3})? \S)")
# Where the address is, under each root. An image's <loc> lies deeper.
_ADDRESSES = (["urlset", "url", "loc"], ["sitemapindex", "sitemap", "loc"])
_NAMED_FILES = 50


class _Capture(msgspec.Struct):
    url: str


class _Sitemap:
    """Gathers the addresses. expat fetches no external entity, and bounds what inner ones expand to."""

    def __init__(self, encoding: str | None) -> None:
        self.root = ""
        self.found: list[tuple[int, str]] = []
        self._path: list[str] = []
        self._pieces: list[str] = []
        self.parser = expat.ParserCreate(encoding)
        self.parser.buffer_text = True
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end
        self.parser.CharacterDataHandler = self._pieces.append

    def _start(self, name: str, attributes: object) -> None:
        self._path.append(name.rpartition(":")[2].lower())
        self._pieces.clear()
        self.root = self._path[0]
        if not any(self.root == path[0] for path in _ADDRESSES):
            raise InvalidInput(f"It is {'HTML' if self.root == 'html' else 'XML'}, and not a sitemap.")

    def _end(self, name: str) -> None:
        if self._path in _ADDRESSES:
            self.found.append((self.parser.CurrentLineNumber, "".join(self._pieces).strip()))
        self._path.pop()


def from_sitemap(text: Text) -> Iterator[Seeds]:
    # The encoding that the file declares holds unless it has been recoded.
    sitemap = _Sitemap("utf-8" if text.has_mark or text.encoding != "utf-8" else None)
    # Many sitemaps begin with blank lines, which XML forbids.
    start = text.utf8.read1(READ_BYTES)
    piece = start.lstrip()
    blank_lines = start.count(b"\n", 0, len(start) - len(piece))
    if re.match(rb"<!doctype html", piece, re.I):
        raise InvalidInput("It is HTML, and not a sitemap.")
    while True:
        try:
            sitemap.parser.Parse(piece, not piece)
        except expat.ExpatError as error:
            line = error.lineno + blank_lines
            raise InvalidInput(
                f"Line {line} of the sitemap is not XML: {expat.ErrorString(error.code)}."
            ) from None
        except InvalidInput:
            raise
        except (ValueError, LookupError):
            raise InvalidInput("Name the encoding that the sitemap declares with --encoding.") from None
        if sitemap.root == "urlset":
            # One line each, as they are printed. A URL's parser drops line breaks too.
            urls = [re.sub(r"\s*\n\s*", "", url) if "\n" in url else url for _, url in sitemap.found]
            yield Seeds(urls, [line + blank_lines for line, _ in sitemap.found])
            sitemap.found.clear()
        if not piece:
            break
        piece = text.utf8.read1(READ_BYTES)
    if sitemap.root == "sitemapindex":
        files = [ascii(url)[1:-1] for _, url in sitemap.found]
        more = f" and {len(files) - _NAMED_FILES:,} more" if len(files) > _NAMED_FILES else ""
        named = " ".join(files[:_NAMED_FILES]) + more
        yield Seeds(note=f"It is a sitemap index, and nothing is fetched. Download its sitemaps: {named}")


def from_cdx(lines: Lines, reading: Reading) -> Iterator[Seeds]:
    return columns.from_cells(_captures(lines), reading, lines.must_wait)


def _captures(lines: Lines) -> Iterator[tuple[int, str]]:
    place = None
    for number, line in enumerate(lines, 1):
        fields, url = line.split(), line
        if not fields or fields[0].startswith("!"):
            url = ""
        elif fields[0] == "CDX":
            if "a" not in fields:
                raise InvalidInput("The CDX index has no field `a`, which is the original URL.")
            place, url = fields.index("a") - 1, ""
        elif len(fields) > 2 and fields[2].startswith("{"):
            try:
                url = msgspec.json.decode(line.split(None, 2)[2], type=_Capture).url
            except json_rows.ERRORS as error:
                raise InvalidInput(f"Line {number} is not CDXJ: {error}.") from None
        elif place is None:
            url = next((field for field in fields[2::-1] if "://" in field), line)
        elif place < len(fields):
            url = fields[place]
        yield number, url
