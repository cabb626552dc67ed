"""A text that is arriving: its first lines, which show its format, and then all of them."""

import collections
import itertools
from collections.abc import Iterator

from urlseen.files.delimited import SAMPLE_ROWS
from urlseen.files.opening import Reading


class Lines:
    """Read it once, either by `runs` or by iterating, which gives each line with its line feed."""

    def __init__(self, runs: Iterator[bytes], reading: Reading) -> None:
        self.sample: list[str] = []
        self._waiting: collections.deque[str] = collections.deque()
        taken = []
        for run in runs:
            taken.append(run)
            first = run.split(b"\n", SAMPLE_ROWS)[: SAMPLE_ROWS - len(self.sample)]
            self.sample += [decoded(line) + "\n" for line in first]
            # A program at the other end of a pipe may wait for an answer before it sends more.
            needs_answer = b"://" in run or (b"." in run and reading.domains)
            if needs_answer or len(self.sample) == SAMPLE_ROWS:
                break
            if reading.whole_lines and reading.column is None and run.strip():
                break
        self.runs = itertools.chain(taken, runs)

    def __iter__(self) -> Iterator[str]:
        for run in self.runs:
            self._waiting.extend(decoded(run).split("\n"))
            while self._waiting:
                yield self._waiting.popleft() + "\n"

    def must_wait(self) -> bool:
        return not self._waiting


def decoded(text: bytes) -> str:
    # Bytes that are not UTF-8 become lone surrogates, which make only their own line invalid.
    return text.decode(errors="surrogateescape")
