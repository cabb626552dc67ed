"""URLs in JSON: an array of URLs, rows or objects, or an object a line."""

import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from urlseen.files import json_rows
from urlseen.files.delimited import SAMPLE_ROWS
from urlseen.files.opening import Reading, runs
from urlseen.files.seeds import columns
from urlseen.files.seeds.cells import Seeds
from urlseen.files.seeds.lines import Lines
from urlseen.files.sheet import name_key
from urlseen_bloom.errors import InvalidInput

# A line of `queue list --json`, and the fields that tell one.
EXPORT = re.compile(r'\{"url":"(?:[^"\\]++|\\.)*+","host":"[^"]*+","state":')
_EXPORT_FIELDS = {"url", "host", "state", "priority", "payload"}
_BATCH_ENTRIES = 1000

NumberedObject = tuple[int, dict[str, Any]]


def from_document(content: bytes, reading: Reading) -> Iterator[Seeds]:
    try:
        texts = json_rows.items(json_rows.without_constants(content))
        items = list(enumerate(map(msgspec.json.decode, texts), 1))
    except (InvalidInput, *json_rows.ERRORS) as error:
        if not re.match(rb"\s*\{[^\n]*\}\s*(\n|$)", content):
            raise InvalidInput(f"It is not a JSON array ({error.__context__ or error}).") from None
        return from_lines(Lines(runs(io.BufferedReader(io.BytesIO(content))), reading), reading)
    objects = [(number, item) for number, item in items if isinstance(item, dict)]
    if objects and len(objects) == sum(item is not None for _, item in items):
        return _from_objects(objects, [item for _, item in objects[:SAMPLE_ROWS]], reading)
    if any(isinstance(item, list) for _, item in items):
        return columns.from_rows(((n, x if isinstance(x, list) else [x]) for n, x in items), reading)
    return columns.from_cells(items, reading)


def from_lines(lines: Lines, reading: Reading) -> Iterator[Seeds]:
    sample = []
    for number, line in enumerate(lines.sample, 1):
        try:
            sample.append(_object(number, line))
        except InvalidInput:
            if not any(sample):
                raise
            break  # The lines before it are still answered.
    objects = ((number, _object(number, line)) for number, line in enumerate(lines, 1))
    return _from_objects(objects, list(filter(None, sample)), reading, lines.must_wait)


def _object(number: int, line: str) -> dict[str, Any]:
    try:
        text = json_rows.without_constants(line.encode())
        return msgspec.json.decode(text, type=dict[str, Any]) if text.strip() else {}
    except UnicodeError:
        raise InvalidInput(f"Line {number} is not UTF-8 text. Name its encoding with --encoding.") from None
    except json_rows.ERRORS as error:
        raise InvalidInput(f"Line {number} is not a JSON object: {error}.") from None


def _from_objects(
    objects: Iterable[NumberedObject],
    sample: Sequence[dict[str, Any]],
    reading: Reading,
    must_wait: Callable[[], bool] = bool,
) -> Iterator[Seeds]:
    column = reading.column
    if any(item.keys() >= _EXPORT_FIELDS for item in sample) and name_key(column or "url") == "url":
        return _exported(iter(objects))
    if column is None or column.strip().isdecimal():
        keys = list(dict.fromkeys(key for item in sample for key in item))
        column = keys[columns.choose([keys, *([x.get(key) for key in keys] for x in sample)], reading).place]
    return columns.from_cells(_values(objects, column), reading, must_wait)


def _values(objects: Iterable[NumberedObject], column: str) -> Iterator[tuple[int, object]]:
    names: dict[str, None] = {}
    is_found, wanted = False, name_key(column)
    for number, item in objects:
        key = column if column in item else next((key for key in item if name_key(key) == wanted), None)
        if not (is_found := is_found or key is not None):
            names |= dict.fromkeys(item)
        yield number, None if key is None else item[key]
    if not is_found:
        raise columns.no_column(column, list(names))


def _exported(objects: Iterator[NumberedObject]) -> Iterator[Seeds]:
    filled = (pair for pair in objects if pair[1])
    while batch := list(itertools.islice(filled, _BATCH_ENTRIES)):
        lines, entries = zip(*batch, strict=True)
        yield Seeds([str(entry.get("url")) for entry in entries], lines, entries=entries)
