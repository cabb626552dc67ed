"""`urlseen filters`: the filters of a store or a server."""

import contextlib
import sys

import click

from urlseen.api.messages import UrlseenError, message_of
from urlseen.api.operating import Broken, Filters
from urlseen.stores import DEFAULT_NAME, locate
from urlseen_service.cli import listings, targets


@click.group()
def filters() -> None:
    """List, reset and delete filters."""


@filters.command("list")
@targets.store_or_server
@listings.as_json
def list_filters(target: targets.Target, as_json: bool) -> None:
    """Print each filter with its count, its size and its queue."""
    found = _survey(target)
    if as_json:
        for stats in found.filters:
            listings.print_json(stats)
    elif not (found.filters or found.broken):
        click.echo("there is no filter here; check --store or --server", err=True)
    else:
        listings.print_table(
            ["filter", "count", "bytes", "pending", "claimed", "failed"],
            (
                [x.name, x.count, x.size_bytes, x.queue.pending, x.queue.claimed, x.queue.failed]
                for x in found.filters
            ),
        )
    if found.broken:
        raise click.ClickException("\n".join(f"{x.name} cannot be opened: {x.message}" for x in found.broken))


_yes = click.option("--yes", is_flag=True, help="Do not ask first. Only a terminal is ever asked.")


@filters.command()
@click.argument("name")
@targets.store_or_server
@_yes
def reset(name: str, target: targets.Target, yes: bool) -> None:
    """Start the crawl NAME over. Its settings, host rules and blocks stay, and all else is erased."""
    with target.open(name) as urls:
        if not yes and sys.stdin.isatty():
            click.confirm(
                f"Forget the {urls.stats().count:,} URLs of {name!r}, with its queue and log?", abort=True
            )
        urls.reset()
    click.echo(f"the filter {name!r} is empty, and has kept its host rules and blocks")


@filters.command()
@click.argument("name")
@targets.store_or_server
@_yes
def delete(name: str, target: targets.Target, yes: bool) -> None:
    """Erase the filter NAME, with its queue, pages and records."""
    if not yes and sys.stdin.isatty():
        click.confirm(f"Erase the filter {name!r}, with its queue, pages and records?", abort=True)
    if target.server is not None:
        with target.client(name) as client:
            client.delete()
    else:
        store, _ = locate(target.store, name)
        with contextlib.closing(store):
            store.delete(name)
    click.echo(f"deleted the filter {name!r}")


def _survey(target: targets.Target) -> Filters:
    if target.server is not None:
        with target.client(DEFAULT_NAME) as client:
            return client._survey()
    store, own_name = locate(target.store)
    with contextlib.closing(store):
        names = [own_name] if target.store.endswith(f"{own_name}.bloom") else store.names()
    found = Filters([], [])
    for name in sorted(names):
        try:
            with target.open(name) as urls:
                found.filters.append(urls.stats())
        except UrlseenError as error:
            found.broken.append(Broken(name, error.code, message_of(error)))
    return found
