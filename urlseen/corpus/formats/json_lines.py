"""JSON Lines: one object a line."""

import codecs
import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

from urlseen.corpus.formats.base import COPY_BYTES, Damaged, Document, FileShard, Kept, Record, damage
from urlseen.files.compression import ZIP_START, deflating, inflated
from urlseen.files.opening import as_text
from urlseen.pages.documents import Fields, parse_line, row_id, row_page
from urlseen_bloom.errors import InvalidInput

MAX_LINE_BYTES = 64 * 1024 * 1024


class JsonLines(FileShard):
    KIND = "JSON Lines"
    ENDINGS = (".jsonl", ".ndjson", ".jl", ".jsonlines", ".json")

    def records(self, fields: Fields) -> Iterator[Record]:
        for number, line in self._lines():
            yield Record(partial(self._open, number, line, fields))

    @classmethod
    def copy(cls, shards: Iterable[Kept], output: IO[bytes], compression: str) -> None:
        with deflating(output, compression) as lines:
            for shard, dropped in shards:
                assert isinstance(shard, JsonLines)
                with contextlib.suppress(Damaged):
                    for index, (_, line) in enumerate(shard._lines()):
                        if index not in dropped:
                            lines.write(line)

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield each line that is not blank, with its number. One past the limit comes empty."""
        with self.place.open() as file, damage():
            stream = as_text(inflated(file), self.encoding).utf8
            for number, line in enumerate(iter(partial(stream.readline, MAX_LINE_BYTES), b""), 1):
                self.note_position(file, number)
                if number == 1:
                    self._check_start(line)
                if not line.endswith(b"\n"):
                    if len(line) == MAX_LINE_BYTES:
                        while (rest := stream.readline(COPY_BYTES)) and not rest.endswith(b"\n"):
                            pass
                        yield number, b""
                        continue
                    line += b"\n"
                if not (line := line.removeprefix(codecs.BOM_UTF8)).isspace():
                    yield number, line

    def _open(self, number: int, line: bytes, fields: Fields) -> Document:
        where = f"{self.label}:{number}"
        if not line:
            return Document(where, fault=f"The line is past the limit of {MAX_LINE_BYTES:,} bytes.")
        try:
            row = parse_line(line)
        except InvalidInput as error:
            return Document(where, fault=str(error))
        id = row_id(row, fields) or where
        return Document(where, id, partial(row_page, id, row, fields))

    def _check_start(self, line: bytes) -> None:
        if line.startswith(ZIP_START):
            raise InvalidInput(f"{self.label} is a zip that is damaged or holds several files: unpack it.")
        if re.match(rb"\[\s*(\{|$)", line):
            raise InvalidInput(f"{self.label} is a JSON array: `jq -c '.[]'` gives one object a line.")
        if line.startswith((b"{\0", b"\0{")):
            raise InvalidInput(f"{self.label} seems to be UTF-16 without its mark: try --encoding utf-16-le.")
        if re.search(rb"\}\r\{", line):
            raise InvalidInput(f"{self.label} ends its lines with CR alone: save it with LF or CRLF.")
