"""`urlseen queue`: seed the queue, see it, and cut a crawler trap."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import click

from urlseen.api.client import Client
from urlseen.api.filter import Filter
from urlseen.api.limits import MAX_DELAY_SECONDS, MAX_PRIORITY
from urlseen.api.messages import InvalidInput, QueuedUrl, State
from urlseen.core.engine import recover_filter
from urlseen.core.settings import Options
from urlseen.files.opening import Reading
from urlseen.stores import locate
from urlseen_service.cli import listings, options, targets
from urlseen_service.cli.exports import Import
from urlseen_service.cli.reading import seed_files
from urlseen_service.cli.seed_run import SeedRun

_STATES = get_args(State)

_place = options.together(
    targets.one_filter,
    click.option("--host", help="Only this host, as in example.com or *.example.com."),
    click.option("--prefix", help="Only URLs that start with this, as the filter's rules spell them."),
    click.option("--pattern", help="Only URLs that match this glob, as in '*/calendar/*'."),
)
_selection = options.together(
    _place, click.option("--state", type=click.Choice(_STATES), help="Only this state.")
)
_urls = click.option(
    "--url",
    "urls",
    multiple=True,
    callback=lambda _, __, urls: urls or None,
    help="Only this URL. May be repeated.",
)


@click.group()
def queue() -> None:
    """See and change the queue of URLs waiting to be fetched."""


@queue.command()
@seed_files
@targets.one_filter
@click.option(
    "--priority", type=click.IntRange(-MAX_PRIORITY, MAX_PRIORITY), help="Higher goes first.  [default: 0]"
)
@click.option("--delay", type=options.Duration(may_be_zero=True), help="Due after this long.")
@click.option("--force", is_flag=True, help="Queue URLs although they are seen.")
@options.settings
def add(
    files: Sequence[str],
    reading: Reading,
    target: targets.Target,
    name: str,
    priority: int | None,
    delay: float | None,
    force: bool,
    settings: Options,
) -> None:
    """Queue the URLs not seen before. A missing filter is created.

    FILES, or standard input, may be a URL a line, a table, a sitemap or a CDX index, and compressed. Lines
    that are not URLs are reported and skipped. What `queue list --json` wrote is read back whole.
    """
    if delay and delay > MAX_DELAY_SECONDS:
        raise click.BadParameter(f"at most {MAX_DELAY_SECONDS // 86400}d", param_hint="--delay")
    flags = {"priority": priority, "delay_seconds": delay, "force": force}
    given: dict[str, Any] = {flag: value for flag, value in flags.items() if value is not None}
    counts: Counter[str] = Counter()
    imported = Import()
    with target.open(name, settings) as urls:
        run = SeedRun(files, reading, urls.stats().rules)
        for path, seeds in ((file, batch) for file in run.paths for batch in run.read(file)):
            texts = [url.strip() for url in seeds.urls]
            filled = [index for index, url in enumerate(texts) if url]
            wanted = [texts[index] for index in filled]
            if seeds.entries:
                histories, details = imported.read(path, seeds, filled)
                answers = urls.queue._put_back(histories, urls=wanted, **details | given)
            else:
                answers = urls.enqueue(wanted, **given)
            counts["seen before"] += 0 if force else answers.count(True)
            counts["queued"] += answers.count(False) + force * answers.count(True)
            refused = [index for index, answer in zip(filled, answers, strict=True) if answer is None]
            # A blocked URL is valid, so a check still answers for it.
            checks = urls.check_many([texts[index] for index in refused])
            invalid = [index for index, seen in zip(refused, checks, strict=True) if seen is None]
            counts["blocked"] += len(refused) - len(invalid)
            invalid += [index for index, url in enumerate(texts) if not url]
            run.count(path, seeds, invalid, functools.partial(_fault, urls, texts))
    run.finish()
    counts["invalid"] = run.invalid
    others = [f"{counts[kind]:,} {kind}" for kind in ("seen before", "blocked", "invalid") if counts[kind]]
    click.echo("; ".join([f"queued {counts['queued']:,} URLs", *others]))


def _fault(urls: Filter | Client, texts: Sequence[str], index: int) -> str:
    try:
        urls.check(texts[index])
    except InvalidInput as error:
        return str(error)
    return "it is not a URL"


@queue.command("list")
@_selection
@listings.limit
@click.option(
    "--by-host", is_flag=True, help="Count by host, largest first: a crawler trap comes out on top."
)
@listings.as_json
def list_entries(
    target: targets.Target, name: str, limit: int, by_host: bool, as_json: bool, **selection: Any
) -> None:
    """Print queued URLs: state, attempts, URL and last error. JSON has their payloads too."""
    with target.open(name) as urls:
        if by_host:
            for host, count in _count_by_host(urls, **selection).most_common(limit or None):
                if as_json:
                    listings.print_json({"host": host, "count": count})
                else:
                    listings.print_cells(count, host)
            return
        for entry in listings.first(_entries(urls, **selection), limit):
            if as_json:
                listings.print_json(entry)
            else:
                listings.print_cells(entry.state, entry.attempts, entry.url, entry.error or "")


def _entries(urls: Filter | Client, **selection: Any) -> Iterator[QueuedUrl]:
    """Yield entries a page at a time, since a whole queue may not fit in memory."""
    page = urls.queue._page(**selection)
    yield from page.entries
    while page.next is not None:
        page = urls.queue._page(**selection, after=page.next)
        yield from page.entries


def _count_by_host(
    urls: Filter | Client, state: str | None, host: str | None, **texts: str | None
) -> Counter[str]:
    if any(texts.values()) or (host or "").startswith(("*", ".")):
        return Counter(entry.host for entry in _entries(urls, state=state, host=host, **texts))
    found = urls.hosts.list(limit=None) if host is None else [urls.hosts.get(host)]
    states = [state] if state else _STATES
    return +Counter({x.host: sum(getattr(x, counted) for counted in states) for x in found})


@queue.command()
@_selection
@_urls
@click.option("--priority", type=click.IntRange(-MAX_PRIORITY, MAX_PRIORITY), help="Give them this priority.")
def retry(target: targets.Target, name: str, **selection: Any) -> None:
    """Make failed URLs pending, with fresh attempts. --state and --url select others too."""
    with target.open(name) as urls:
        click.echo(f"{urls.queue.retry(**selection):,} URLs are pending again")


@queue.command()
@_selection
@_urls
@click.option(
    "--block", is_flag=True, help="Also keep this host, prefix or pattern off the queue from now on."
)
def drop(target: targets.Target, name: str, block: bool, **selection: Any) -> None:
    """Take URLs off the queue unfetched. They stay seen.

    Needs at least one of --state, --host, --prefix, --pattern and --url.
    """
    with target.open(name) as urls:
        dropped = urls.queue.drop(**selection, block=block)
    click.echo(f"dropped {dropped:,} URLs" + (", and blocked more like them" if block else ""))


@queue.command()
@targets.one_filter
@listings.as_json
def blocks(target: targets.Target, name: str, as_json: bool) -> None:
    """Print the hosts, prefixes and patterns that `drop --block` keeps off the queue."""
    with target.open(name) as urls:
        found = urls.queue.blocks()
    if as_json:
        for block in found:
            listings.print_json(block)
    else:
        listings.print_table(
            ["host", "prefix", "pattern"], ([x.host or "-", x.prefix or "-", x.pattern or "-"] for x in found)
        )


@queue.command()
@_place
@click.option("--all", "lifts_all", is_flag=True, help="Lift every block.")
def unblock(target: targets.Target, name: str, lifts_all: bool, **which: str | None) -> None:
    """Lift a block. The URLs that were dropped stay seen; `queue add --force` brings them back."""
    if lifts_all == any(which.values()):
        raise click.UsageError("name the block with --host, --prefix or --pattern, or else give --all")
    with target.open(name) as urls:
        click.echo(f"lifted {urls.queue.unblock(**which):,} blocks")


@queue.command()
@targets.one_filter
def recover(target: targets.Target, name: str) -> None:
    """Go on with a filter whose queue is missing, older or partly lost.

    The URLs that were pending in the lost part stay seen and are never fetched, unless they are
    enqueued again with `force`. Restoring a snapshot loses none.
    """
    if target.server is not None:
        with target.client(name) as client:
            client.queue._recover()
    else:
        store, name = locate(target.store, name)
        with contextlib.closing(store):
            recover_filter(store, name)
    click.echo(f"the filter {name!r} goes on with what is left of its queue")
