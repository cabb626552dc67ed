"""`urlseen new` and `urlseen check`: filters for a pipe."""

import os
import select
import stat
import sys
from collections.abc import Iterator, Sequence

import click

from urlseen.core.engine import Engine
from urlseen.core.settings import Options
from urlseen.urls.batch import Batch
from urlseen.urls.texts import join_lines
from urlseen_bloom.flags import flagged, only, opposite
from urlseen_bloom.kernel import DIGEST_BYTES
from urlseen_service.cli import options, url_lists
from urlseen_service.cli.read_ahead import read_ahead

_REPORTED_LINES = 10

url_files = options.together(
    click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True)),
    click.option("--column", metavar="NAME", help="Read tables, and take the URLs from this column."),
)


@click.command()
@url_files
@options.store
@options.name
@options.settings
def new(files: Sequence[str], column: str | None, store: str, name: str, settings: Options) -> None:
    """Print the URLs not seen before, and record them.

    Reads a URL a line from FILES, which may be gzipped, or from standard input. A URL is printed as it was
    given, and recorded only once it is printed. Lines that are not URLs are reported and skipped.
    """
    with options.opened(store, name, settings, create=True) as engine:
        for lines, batch in valid_batches(engine, files, column):
            _print_and_record(engine, lines, batch)


@click.command()
@url_files
@options.store
@options.name
@click.option("--seen", is_flag=True, help="Print the URLs that are seen instead.")
def check(files: Sequence[str], column: str | None, store: str, name: str, seen: bool) -> None:
    """Print the URLs not seen before, recording nothing.

    Reads a URL a line from FILES, which may be gzipped, or from standard input.
    """
    with options.opened(store, name) as engine:
        for lines, batch in valid_batches(engine, files, column):
            flags = engine.check(batch)
            _write(join_lines(lines, opposite(flags) if seen else flags))


def _print_and_record(engine: Engine, lines: Sequence[str], batch: Batch) -> None:
    """Print, then record what was printed. Wait for the reader outside any turn."""
    done, may_change = 0, engine.is_forgetful
    while done < len(lines):
        select.select([], [sys.stdout], [])
        digests = batch.digests[done * DIGEST_BYTES :]
        with engine.turn:
            new = engine.seen.check(digests, first_only=True)
            engine.seen.require_room(new.count(1))
            told = _print_what_fits(lines[done:], new)
            # A seen URL may have expired or been forgotten since, and must not be recorded unprinted.
            engine.seen.add(only(digests, new[:told]) if may_change else digests[: told * DIGEST_BYTES])
        done += told


def _print_what_fits(lines: Sequence[str], flags: bytes) -> int:
    """Print flagged lines until the output would block. Return how many of all lines that covers."""
    text = join_lines(lines, flags)
    if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        _write(text)
        return len(lines)
    start = 0
    while start < len(text) and select.select([], [sys.stdout], [], 0)[1]:
        # A pipe that is ready takes PIPE_BUF bytes at once.
        end = text.rfind(b"\n", start, start + select.PIPE_BUF) + 1 or text.index(b"\n", start) + 1
        _write(text[start:end])
        start = end
    return len(lines) if start == len(text) else flagged(flags)[text.count(b"\n", 0, start)]


def _write(text: bytes) -> None:
    # Past Python's buffer, so that a line counts as printed only once the system has taken it.
    rest = memoryview(text)
    while rest:
        rest = rest[os.write(sys.stdout.fileno(), rest) :]


def valid_batches(
    engine: Engine, files: Sequence[str], column: str | None
) -> Iterator[tuple[Sequence[str], Batch]]:
    """Yield the valid URLs of the files as they arrive, and report the others."""
    invalid = 0
    for path in files or [url_lists.STDIN]:
        lines_before = 0
        batches = ((lines, engine.batch(lines)) for lines in url_lists.read_batches(path, column))
        # A thread that waits on a pipe cannot be stopped, and a table's reader may be in C++ at exit.
        is_plain_file = column is None and path != url_lists.STDIN and os.path.isfile(path)
        for lines, batch in read_ahead(batches) if is_plain_file else batches:
            for index, error in sorted(batch.errors.items()):
                if lines[index].strip() and (invalid := invalid + 1) <= _REPORTED_LINES:
                    click.echo(f"{path}:{lines_before + index + 1}: skipped: {error}", err=True)
            lines_before += len(lines)
            yield batch.valid(lines), batch
    if invalid > _REPORTED_LINES:
        click.echo(f"skipped {invalid:,} lines that are not URLs", err=True)
