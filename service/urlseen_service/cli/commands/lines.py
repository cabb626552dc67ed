"""`urlseen new` and `urlseen check`: filters for a pipe."""

import itertools
import os
import select
import stat
import sys
from collections.abc import Iterator, Sequence

import click

from urlseen.api.client import Client
from urlseen.api.filter import Filter
from urlseen.core.engine import Engine
from urlseen.core.settings import Options
from urlseen.files.opening import Reading
from urlseen.urls.batch import Batch
from urlseen.urls.rules import UrlRules
from urlseen.urls.texts import join_lines
from urlseen_bloom.flags import flagged, only, opposite
from urlseen_bloom.kernel import DIGEST_BYTES
from urlseen_service.cli import options, targets
from urlseen_service.cli.read_ahead import read_ahead
from urlseen_service.cli.reading import seed_files
from urlseen_service.cli.seed_run import REPORTED_LINES, SeedRun


@click.command()
@seed_files
@targets.one_filter
@options.settings
def new(files: Sequence[str], reading: Reading, target: targets.Target, name: str, settings: Options) -> None:
    """Print the URLs not seen before, and record them.

    FILES, or standard input, may be a URL a line, a table, a sitemap or a CDX index, and compressed. A URL is
    printed as it was given, and recorded only once it is printed. Lines that are not URLs are reported and
    skipped.
    """
    if target.server:
        with target.open(name, settings) as client:
            for lines, keys in _through_a_server(client, files, reading):
                firsts = dict(reversed(list(zip(keys, range(len(keys)), strict=True))))
                answers = zip(keys, client.check_many(keys=keys), strict=True)
                new = bytes(not seen and firsts[key] == n for n, (key, seen) in enumerate(answers))
                _write(join_lines(lines, new))
                client.seen_many(keys=list(itertools.compress(keys, new)))
        return
    with options.opened(target.store, name, settings, create=True) as engine:
        for lines, batch in valid_batches(engine, files, reading):
            _print_and_record(engine, lines, batch)


@click.command()
@seed_files
@targets.one_filter
@click.option("--seen", is_flag=True, help="Print the URLs that are seen instead.")
def check(files: Sequence[str], reading: Reading, target: targets.Target, name: str, seen: bool) -> None:
    """Print the URLs not seen before, recording nothing.

    FILES, or standard input, may be a URL a line, a table, a sitemap or a CDX index, and compressed.
    """
    if target.server:
        with target.open(name) as client:
            for lines, keys in _through_a_server(client, files, reading):
                _write(join_lines(lines, bytes(bool(x) is seen for x in client.check_many(keys=keys))))
        return
    with options.opened(target.store, name) as engine:
        for lines, batch in valid_batches(engine, files, reading):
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
    engine: Engine, files: Sequence[str], reading: Reading
) -> Iterator[tuple[Sequence[str], Batch]]:
    """Yield the valid URLs of the files as they arrive, and report the others."""
    run = SeedRun(files, reading, engine.settings.rules)
    for path in run.paths:
        batches = ((seeds, engine.batch(seeds.urls)) for seeds in run.read(path))
        first = list(itertools.islice(batches, 1))
        # A thread that waits on a pipe cannot be stopped, and a table's reader may be in C++ at exit.
        is_list_file = os.path.isfile(path) and any(isinstance(seeds.lines, range) for seeds, _ in first)
        for seeds, batch in itertools.chain(first, read_ahead(batches) if is_list_file else batches):
            run.count(path, seeds, list(batch.errors), batch.errors.__getitem__)
            yield batch.valid(seeds.urls), batch
    _finish(run)


def _through_a_server(
    client: Filter | Client, files: Sequence[str], reading: Reading
) -> Iterator[tuple[Sequence[str], list[str]]]:
    """Yield the valid URLs with their keys, which show the repeats in a batch before it is recorded."""
    stats = client.stats()
    rules, run = UrlRules(stats.rules, stats.drop_params), SeedRun(files, reading, stats.rules)
    for path in run.paths:
        for seeds in run.read(path):
            urls = list(seeds.urls)
            keys, errors = rules.keys(urls)
            run.count(path, seeds, list(errors), errors.__getitem__)
            yield [url for n, url in enumerate(urls) if n not in errors], keys
    _finish(run)


def _finish(run: SeedRun) -> None:
    if run.invalid > REPORTED_LINES:
        click.echo(f"skipped {run.invalid:,} lines that are not URLs", err=True)
    run.finish()
