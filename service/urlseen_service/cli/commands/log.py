"""`urlseen log`: what became of each URL."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from urlseen.api.client import Client
from urlseen.api.filter import Filter
from urlseen.api.operating import Visit
from urlseen_service.cli import listings, targets

_PAGE = 1000
_POLL_SECONDS = 0.5


@click.command()
@targets.one_filter
@click.option("--host", help="Only this host, as in example.com or *.example.com.")
@click.option("--url", help="Only this URL.")
@click.option("--outcome", help="Only outcomes that start with this, such as 4 or failed.")
@click.option("--last", type=click.IntRange(1, _PAGE), metavar="N", help="Begin with the newest N visits.")
@click.option("--follow", is_flag=True, help="Go on printing visits as they end.")
@listings.as_json
def log(
    target: targets.Target, name: str, last: int | None, follow: bool, as_json: bool, **selection: Any
) -> None:
    """Print the ends of visits, oldest first: time, outcome, attempts, visit and URL."""
    with target.open(name) as urls:
        for visit in _visits(urls, last, follow, selection):
            if as_json:
                listings.print_json(visit)
            else:
                when = datetime.fromtimestamp(visit.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
                listings.print_cells(when, visit.outcome, visit.attempts, visit.visit, visit.url)


def _visits(
    urls: Filter | Client, last: int | None, follow: bool, selection: dict[str, Any]
) -> Iterator[Visit]:
    page = urls.log(limit=last or _PAGE, latest=bool(last), **selection)
    yield from page.visits
    while page.more or follow:
        time.sleep(0 if page.more else _POLL_SECONDS)
        page = urls.log(after=page.next, limit=_PAGE, **selection)
        if page.missed:
            click.echo("Some visits were deleted before they could be printed; raise --log-bytes.", err=True)
        yield from page.visits
