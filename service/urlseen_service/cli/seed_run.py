"""One command's pass over its seed files, and its report of what held no URL."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import click

from urlseen import InvalidInput
from urlseen.files.opening import STDIN, Reading, label
from urlseen.files.seeds import Seeds, read_seeds
from urlseen.files.seeds.cells import is_domain

REPORTED_LINES = 10
_OTHER_FORMATS = {"WARC/": "a WARC file", "%PDF": "a PDF file", r"{\rtf": "rich text (RTF)"}


class SeedRun:
    """Give each batch to `count` once its URLs are checked, and call `finish` after the last."""

    def __init__(self, files: Sequence[str], reading: Reading, rules: str) -> None:
        self.paths = files or [STDIN]
        if reading.whole_lines is None:
            reading = dataclasses.replace(reading, whole_lines=rules == "none")
        self._reading = reading
        self.invalid = 0
        self._with_urls: set[str] = set()
        self._advice: dict[str, str] = {}  # for each file that has invalid lines
        self._notes: list[str] = []

    def read(self, path: str) -> Iterator[Seeds]:
        return read_seeds(path, self._reading)

    def count(self, path: str, seeds: Seeds, refused: Sequence[int], cause: Callable[[int], object]) -> None:
        """`refused` has the indexes of the URLs that are invalid or blank, and `cause` explains one."""
        if len(refused) < len(seeds.urls):
            self._with_urls.add(path)
        if seeds.note:
            self._notes.append(f"{label(path)}: {seeds.note}")
        # Blank lines and comments are no mistake.
        wrong = [(seeds.lines[x], x) for x in refused if seeds.urls[x].strip()[:1] not in ("", "#")]
        for line, index in sorted([*wrong, *((line, -1) for line in seeds.faults)]):
            self.invalid += 1
            if self.invalid <= REPORTED_LINES:
                why = seeds.faults[line] if index < 0 else _encoding_fault(seeds.urls[index]) or cause(index)
                click.echo(f"{path}{seeds.sheet and f'[{seeds.sheet}]'}:{line}: skipped: {why}", err=True)
            if self.invalid <= REPORTED_LINES or path not in self._advice:
                advice = seeds.faults[line] if index < 0 else _advice(seeds.urls[index])
                self._advice[path] = self._advice.get(path) or advice

    def finish(self) -> None:
        """Name each file that gave no URL, and fail if none gave any."""
        for path, advice in self._advice.items():
            if path not in self._with_urls:
                advice = advice or "give a list, table, sitemap or CDX index of URLs with http:// or https://"
                self._notes.append(f"{label(path)}: no line is a URL: {advice}")
        failure = self._notes.pop() if self._notes and not self._with_urls else None
        for note in self._notes:
            click.echo(f"Note: {note}", err=True)
        if failure:
            raise InvalidInput(failure)


def _encoding_fault(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        return "it is not text in this encoding; name another with --encoding"
    return ""


def _advice(line: str) -> str:
    """Name the format that a line which is no URL is likely from."""
    if format := next((name for start, name in _OTHER_FORMATS.items() if line.startswith(start)), None):
        return f"it seems to be {format}, which is not read as seeds"
    if "://" in line and "://" not in line.split()[0]:
        return "other text comes before it; for such columns, give --delimiter space"
    if any(map(is_domain, line.translate(str.maketrans(',;|"', "    ")).split())):
        return "they lack http:// or https://; for bare domains, give --domains"
    return _encoding_fault(line)
