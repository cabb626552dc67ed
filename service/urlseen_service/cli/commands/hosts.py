"""`urlseen hosts`: see how each host is doing, and say how politely to crawl it."""

from collections.abc import Iterable
from typing import Any, get_args

import click

from urlseen.api.operating import Host, HostOrder, HostState
from urlseen_service.cli import listings, options, targets

_COUNTS = get_args(HostOrder)[1:]
_FIELDS = {
    "delay": "delay_seconds",
    "max-claims": "max_claims",
    "budget": "budget",
    "pause": "paused",
    "revisit": "revisit_seconds",
}


@click.group()
def hosts() -> None:
    """See each host's counts, and set its delay, budget or pause for all workers."""


@hosts.command("list")
@targets.one_filter
@click.option(
    "--sort",
    type=click.Choice(get_args(HostOrder)),
    default="pending",
    show_default=True,
    help="By name, or by a count with the largest first.",
)
@click.option("--search", default="", metavar="TEXT", help="Only hosts whose names contain this.")
@click.option("--state", type=click.Choice(get_args(HostState)), help="Only hosts in this state.")
@listings.limit
@listings.as_json
def list_hosts(
    target: targets.Target,
    name: str,
    sort: HostOrder,
    search: str,
    state: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """Print hosts with their counts and settings. A crawler trap comes out on top."""
    with target.open(name) as urls:
        found = urls.hosts.list(sort=sort, search=search, state=state, limit=limit + 1 if limit else None)
    _print(listings.first(found, limit), as_json)


@hosts.command("set")
@click.argument("host")
@targets.one_filter
@click.option("--delay", type=options.Duration(may_be_zero=True), help="Rest after each fetch, as in 1.5s.")
@click.option("--max-claims", type=options.Quantity(), help="Fetches at once, by all workers together.")
@click.option("--budget", type=options.Quantity(), help="URLs to try; any others are held.")
@click.option("--pause", is_flag=True, help="Stop fetching until --resume.")
@click.option("--pause-for", type=options.Duration(), help="Stop fetching for this long, as in 10m.")
@click.option("--resume", is_flag=True, help="End a pause, or a back-off after errors.")
@click.option(
    "--revisit",
    type=options.Duration(),
    nargs=2,
    metavar="LEAST MOST",
    help="Bounds of the adaptive interval, as in 1h 30d.",
)
@click.option(
    "--clear",
    type=click.Choice([*_FIELDS, "all"]),
    multiple=True,
    help="Go back to the default for a setting. May be repeated.",
)
@listings.as_json
def set_host(
    host: str,
    target: targets.Target,
    name: str,
    pause: bool,
    pause_for: float | None,
    resume: bool,
    clear: tuple[str, ...],
    as_json: bool,
    **flags: Any,
) -> None:
    """Change the settings of HOST, and print it. The host '*' holds the defaults.

    '*.example.com' makes that domain and all below it one host, until `--clear all`.

    Settings that are not named stay as they are.
    """
    if pause + resume + (pause_for is not None) > 1:
        raise click.UsageError("give only one of --pause, --pause-for and --resume")
    flags["pause"] = pause if pause or resume else pause_for
    fields: dict[str, Any] = {field: None for flag, field in _FIELDS.items() if {flag, "all"} & {*clear}}
    fields |= {_FIELDS[flag.replace("_", "-")]: value for flag, value in flags.items() if value is not None}
    with target.open(name) as urls:
        if "all" in clear:
            urls.hosts.clear(host)
            fields = {field: value for field, value in fields.items() if value is not None}
        _print([urls.hosts.set(host, **fields) if fields else urls.hosts.get(host)], as_json)


def _print(found: Iterable[Host], as_json: bool) -> None:
    if as_json:
        for host in found:
            listings.print_json(host)
    else:
        header = ["host", *_COUNTS, "delay", "max-claims", "budget", "next", "state", "last-error"]
        listings.print_table(header, map(_cells, found))


def _cells(host: Host) -> list[object]:
    if host.paused is True:
        next_claim = "paused"
    elif host.next_claim_seconds is None:
        next_claim = "busy"
    else:
        next_claim = f"{host.next_claim_seconds:.1f}s" if host.next_claim_seconds else "now"
    limits = ["-" if value is None else value for value in (host.max_claims, host.budget)]
    counts = [getattr(host, count) for count in _COUNTS]
    return [
        host.host,
        *counts,
        f"{host.delay_seconds:g}s",
        *limits,
        next_claim,
        host.state,
        host.last_error or "",
    ]
