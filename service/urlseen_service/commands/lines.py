"""`urlseen new` and `urlseen check`: filters for a pipe."""

import itertools
import os
import sys
from collections.abc import Iterator, Sequence

import click

from urlseen.batch import Batch
from urlseen.engine import Engine
from urlseen.settings import Options
from urlseen_bloom.flags import opposite
from urlseen_service import options, url_lists

_REPORTED_LINES = 10

_files = click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True))


@click.command()
@_files
@options.store
@options.name
@options.settings
def new(files: Sequence[str], store: str, name: str, settings: Options) -> None:
    """Print the URLs not seen before, and record them.

    Reads a URL a line from FILES, which may be gzipped, or from standard input. A URL is printed as it was
    given, and recorded only once it is printed. Lines that are not URLs are reported and skipped.
    """
    with options.opened(store, name, settings, create=True) as engine:
        for lines, batch in _batches(engine, files):
            engine.add_once_told(batch, lambda flags, lines=lines: _print(lines, flags))  # type: ignore[misc]


@click.command()
@_files
@options.store
@options.name
@click.option("--seen", is_flag=True, help="Print the URLs that are seen instead.")
def check(files: Sequence[str], store: str, name: str, seen: bool) -> None:
    """Print the URLs not seen before, recording nothing.

    Reads a URL a line from FILES, which may be gzipped, or from standard input.
    """
    with options.opened(store, name) as engine:
        for lines, batch in _batches(engine, files):
            flags = engine.check(batch)
            _print(lines, opposite(flags) if seen else flags)


def _print(lines: Sequence[str], flags: bytes) -> None:
    # Past Python's buffer, so that a line counts as printed only once the system has taken it.
    rest = memoryview("\n".join([*itertools.compress(lines, flags), ""]).encode())
    while rest:
        rest = rest[os.write(sys.stdout.fileno(), rest) :]


def _batches(engine: Engine, files: Sequence[str]) -> Iterator[tuple[Sequence[str], Batch]]:
    """Yield the valid lines as they arrive, and report the others."""
    invalid = 0
    for path in files or [url_lists.STDIN]:
        lines_before, has_urls = 0, False
        for lines in url_lists.read_batches(path):
            batch = engine.batch(lines)
            for index, error in sorted(batch.errors.items()):
                line = lines[index]
                is_header = not has_urls and index < _REPORTED_LINES and url_lists.is_header(line)
                if line.strip() and not is_header and (invalid := invalid + 1) <= _REPORTED_LINES:
                    click.echo(f"{path}:{lines_before + index + 1}: skipped: {error}", err=True)
            lines_before, has_urls = lines_before + len(lines), has_urls or bool(batch.keys)
            if batch.keys:
                yield batch.valid(lines), batch
    if invalid > _REPORTED_LINES:
        click.echo(f"skipped {invalid:,} lines that are not URLs", err=True)
