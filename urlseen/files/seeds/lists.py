"""A URL a line. Most lines are handed on as they lie in the buffer, with no string made for them."""

from collections.abc import Iterator, Sequence

from urlseen.files.opening import Reading
from urlseen.files.seeds.cells import Seeds, Unclear, is_name, is_url, url_in
from urlseen.files.seeds.lines import Lines, decoded
from urlseen.urls.texts import split_lines

# A line without any of these is one URL or none. 0xA0 ends a no-break space.
_MARKS = b' \t",;|\xa0'


def from_lines(lines: Lines, reading: Reading) -> Iterator[Seeds]:
    header_line, first = _header_line(lines.sample, reading), 1
    marks = _MARKS if not reading.whole_lines else b'"' if header_line else b""
    for run in lines.runs:
        if first <= header_line:
            parts = run.split(b"\n", header_line - first + 1)
            run = b"\n".join([part if line > header_line else b"" for line, part in enumerate(parts, first)])
        pieces, faults, done, line = [], {}, 0, first
        for start, end in _lines_with(run, b"." + marks if reading.domains else marks):
            line += run.count(b"\n", done, start)
            try:
                url = _url(decoded(run[start:end]), reading, bool(header_line))
            except Unclear as error:
                url, faults[line] = "", str(error)
            pieces += [run[done:start], url.encode(errors="surrogateescape")]
            done = end
        urls = split_lines(b"".join([*pieces, run[done:]]) if pieces else run)
        yield Seeds(urls, range(first, first := first + len(urls)), faults)


def _header_line(sample: Sequence[str], reading: Reading) -> int:
    """Return the number of the line that names the list, under any title, or 0."""
    for number, line in enumerate(sample, 1):
        if is_name(line, reading):
            return number
        if is_url(line.lstrip(' "'), reading) or (reading.whole_lines and line.strip()):
            break
    return 0


def _lines_with(run: bytes, marks: bytes) -> list[tuple[int, int]]:
    """Return where the lines start and end that hold any of these bytes. `find` far outruns a pattern."""
    spans = set()
    for mark in marks:
        end = 0
        while (at := run.find(mark, end)) >= 0:
            if (end := run.find(b"\n", at)) < 0:
                end = len(run)
            spans.add((run.rfind(b"\n", 0, at) + 1, end))
    return sorted(spans)


def _url(line: str, reading: Reading, has_header: bool) -> str:
    """Under a header, a list is a CSV file of one column, whose cells may be in quotes."""
    if (
        len(cell := line.strip()) > 1
        and cell[0] == cell[-1] == '"'
        and '"' not in cell[1:-1].replace('""', "")
    ):
        return url_in(cell[1:-1].replace('""', '"'), reading, is_cell=True)
    return line if reading.whole_lines and not reading.domains else url_in(line, reading, has_header)
