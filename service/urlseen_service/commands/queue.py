"""`urlseen queue`: see the queue, and cut a crawler trap."""

import contextlib
import itertools
from collections import Counter
from typing import Any

import click
import msgspec

from urlseen.engine import recover_filter
from urlseen.queue.queue import Queue
from urlseen.stores import locate
from urlseen_service import options

_selection = options.together(
    options.store,
    options.name,
    click.option("--state", type=click.Choice(["pending", "claimed", "failed"]), help="Only this state."),
    click.option("--host", help="Only this host, as in example.com."),
    click.option("--prefix", help="Only URLs that start with this."),
)


@click.group()
def queue() -> None:
    """See and change the queue of URLs waiting to be fetched."""


@queue.command("list")
@_selection
@click.option(
    "--limit", type=click.IntRange(0), default=100, show_default=True, help="Lines to print; 0 for all."
)
@click.option(
    "--by-host", is_flag=True, help="Count by host, largest first: a crawler trap comes out on top."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, with payloads.")
def list_entries(store: str, name: str, limit: int, by_host: bool, as_json: bool, **selection: Any) -> None:
    """Print queued URLs: state, attempts, URL and last error."""
    with options.opened(store, name) as engine:
        entries = Queue(engine).entries(**selection)
        if by_host:
            for host, count in Counter(entry.host for entry in entries).most_common(limit or None):
                _print({"host": host, "count": count} if as_json else None, count, host)
            return
        for entry in itertools.islice(entries, limit or None):
            _print(entry if as_json else None, entry.state, entry.attempts, entry.url, entry.error or "")
        if next(entries, None):
            click.echo(f"These are the first {limit:,}; --limit 0 prints all.", err=True)


@queue.command()
@_selection
def retry(store: str, name: str, **selection: Any) -> None:
    """Make failed URLs pending, with fresh attempts."""
    with options.opened(store, name) as engine:
        click.echo(f"{Queue(engine).retry(**selection):,} URLs are pending again")


@queue.command()
@_selection
def drop(store: str, name: str, **selection: Any) -> None:
    """Take URLs off the queue unfetched. They stay seen.

    Needs at least one of --state, --host and --prefix.
    """
    with options.opened(store, name) as engine:
        click.echo(f"dropped {Queue(engine).drop(**selection):,} URLs")


@queue.command()
@options.store
@options.name
def recover(store: str, name: str) -> None:
    """Go on with a filter whose queue is missing, older or partly lost.

    The URLs that were pending in the lost part stay seen and are never fetched, unless they are
    enqueued again with `force`. Restoring a snapshot loses none.
    """
    found, name = locate(store, name)
    with contextlib.closing(found):
        recover_filter(found, name)
    click.echo(f"the filter {name!r} goes on with what is left of its queue")


def _print(as_json: object, *cells: object) -> None:
    if as_json:
        click.echo(msgspec.json.encode(as_json))
    else:
        # A crawled URL must not steer the operator's terminal, or forge a line.
        click.echo(
            "\t".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(x)) for x in cells)
        )
