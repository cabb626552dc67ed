"""`urlseen copy`, `merge` and `intersect`."""

import contextlib
from collections.abc import Iterable

import click

from urlseen import InvalidInput
from urlseen.core.engine import Engine
from urlseen.core.transfer import frames
from urlseen.core.transfer.combine import combine
from urlseen.stores import locate
from urlseen_bloom import set_operations
from urlseen_service.cli import options

_STORES = "A store is a folder, a .bloom file or a Redis address."
_to_filter = click.option(
    "--to-filter", metavar="NAME", help="The new filter's name, if not that of --filter."
)


_two_filters = options.together(
    click.argument("first"),
    click.argument("second"),
    click.option("--output", "-o", required=True, metavar="STORE", help="The store for the result."),
    options.name,
    click.option("--second-filter", metavar="NAME", help="The name in SECOND, if not that of --filter."),
    _to_filter,
    options.replace,
)


@click.command(epilog=_STORES)
@click.argument("source")
@click.argument("destination")
@options.name
@_to_filter
@options.replace
def copy(source: str, destination: str, name: str, to_filter: str | None, replace: bool) -> None:
    """Copy a filter with its queue, pages and records to another store, bit for bit.

    SOURCE may be in use; what it records after the copy began may be left out.
    """
    with options.opened(source, name) as engine:
        write_filter("copy", frames.read(engine.data), destination, to_filter or name, replace)


@click.command(epilog=_STORES)
@_two_filters
def merge(**arguments: str) -> None:
    """Make a filter of the URLs that either of two filters has seen.

    Both need the same settings. The result has both queues, and no pages or records.
    """
    _combine("union", **arguments)


@click.command(epilog=_STORES)
@_two_filters
def intersect(**arguments: str) -> None:
    """Make a filter of the URLs that both of two filters have seen.

    Both need the same settings. The result has both queues, and no pages or records.
    """
    _combine("intersection", **arguments)


def _combine(
    operation: str,
    first: str,
    second: str,
    output: str,
    name: str,
    second_filter: str,
    to_filter: str,
    replace: object,
) -> None:
    with options.opened(first, name) as ours, options.opened(second, second_filter or name) as theirs:
        stream = combine(getattr(set_operations, operation), ours, theirs)
        write_filter(operation, stream, output, to_filter or name, bool(replace))


def write_filter(title: str, stream: Iterable[frames.Frame], store: str, name: str, replace: bool) -> None:
    if store == "memory":
        raise InvalidInput("a filter in memory would end with this command; give a folder or a Redis address")
    target, name = locate(store, name)
    with contextlib.closing(target):
        with options.progress_bar(title) as progress:
            frames.write(frames.watched(stream, progress), target, name, replace)
        with contextlib.closing(Engine(target, name)) as engine:
            stats = engine.stats()
    queue = stats.queue
    queued = queue.pending + queue.claimed + queue.failed + queue.scheduled + queue.held
    click.echo(
        f"filter {name!r} in {stats.store}: {stats.count:,} URLs, {queued:,} in the queue, "
        f"error rate {stats.estimated_error_rate:.2g} (promised {stats.error_rate:g})"
    )
