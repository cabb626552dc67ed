"""`urlseen loadtest`."""

import contextlib
import importlib.util
import itertools
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from urlseen import Client, InvalidInput, interrupts
from urlseen.core.settings import Options
from urlseen.files.opening import Reading
from urlseen.files.seeds import read_seeds
from urlseen.urls.rules import UrlRules
from urlseen_bloom.files import atomic_file
from urlseen_bloom.kernel import SCHEMES
from urlseen_service.cli.loadtest import target
from urlseen_service.cli.loadtest.run import Plan, run
from urlseen_service.cli.loadtest.workload import Distinct, Generated
from urlseen_service.cli.options import DEFAULTS, Quantity, flag

EXIT_BROKEN = 3
DEFAULT_BATCHES = 1000
FEWEST_DEFAULT_URLS = 10_000
# High enough that the default sample can tell.
DEFAULT_ERROR_RATE = 1e-3
# The client would split a larger batch into several requests.
MAX_BATCH = 10_000
PLOT_FORMATS = ("png", "svg", "pdf")


def _positive(context: click.Context, option: click.Parameter, number: int | None) -> int | None:
    if number == 0:
        raise click.BadParameter("must be at least 1")
    return number


def _plottable(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix[1:].lower() not in PLOT_FORMATS:
        raise click.BadParameter("the name must end in .png, .svg or .pdf")
    if path and not importlib.util.find_spec("matplotlib"):
        raise click.BadParameter("it needs matplotlib: pip install 'urlseen[plot]'")
    return path


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--server", metavar="URL", help="A running server.  [default: start one on a temporary folder]")
@flag("--token", help="That server's token.")
@click.option("--filter", "name", metavar="NAME", help="Test this filter of that server, by checks alone.")
@click.option("--write", is_flag=True, help="With --filter: also record the test's URLs there, for good.")
@click.option(
    "--count",
    type=Quantity(),
    callback=_positive,
    help=f"URLs to record.  [default: all of FILE, or {DEFAULT_BATCHES:,} batches]",
)
@click.option(
    "--probes",
    type=Quantity(),
    callback=_positive,
    help=f"New URLs to measure the false-positive rate with.  [default: {DEFAULT_BATCHES:,} batches]",
)
@click.option(
    "--batch", type=click.IntRange(1, MAX_BATCH), default=1000, show_default=True, help="URLs a request."
)
@click.option(
    "--connections", type=click.IntRange(1, 512), default=2, show_default=True, help="Requests at a time."
)
@click.option("--capacity", type=Quantity(), help="Of the scratch filter.  [default: the URLs to record]")
@click.option("--error-rate", type=float, help=f"Of the scratch filter.  [default: {DEFAULT_ERROR_RATE}]")
@click.option(
    "--hash",
    type=click.Choice(SCHEMES),
    help=f"Of the scratch filter.  [default: the server's, or {DEFAULTS.hash}]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_plottable,
    help="Draw the false-positive rate against fill, in this .png, .svg or .pdf file.",
)
def loadtest(
    file: str | None,
    server: str | None,
    token: str | None,
    name: str | None,
    write: bool,
    count: int | None,
    probes: int | None,
    batch: int,
    connections: int,
    as_json: bool,
    plot: Path | None,
    **given: Any,
) -> None:
    """Measure a server's speed and its error rates.

    Records generated URLs, or those in FILE (one a line; gzip, or - for standard input), in a scratch filter
    that it deletes afterwards. No URL is ever fetched. Exits with status 3 if a recorded URL was forgotten,
    or if the false-positive rate is above the promised one.
    """
    given = {setting: value for setting, value in given.items() if value is not None}
    records = name is None or write
    if name is None and write:
        raise click.UsageError("--write goes with --filter; a scratch filter needs no permission")
    if name is not None and (server is None or given):
        raise click.UsageError(
            "--filter needs --server, and keeps its own --capacity, --error-rate and --hash"
        )
    if not records and (file or count):
        raise click.UsageError(f"add --write to record URLs in {name!r} for good, or leave out --filter")

    default_size = max(DEFAULT_BATCHES * batch, FEWEST_DEFAULT_URLS)
    lines = list(itertools.islice(_urls_in(file), count)) if file else None
    generated = Generated((count or default_size) if records else 0)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))  # So that the clean-up runs.

    with contextlib.ExitStack() as outputs:
        # Opened first, so that a wrong path does not cost a whole run.
        picture = outputs.enter_context(atomic_file(plot)) if plot else None
        with interrupts.deferred() as stop_if_asked, contextlib.ExitStack() as stack:
            address = stack.enter_context(target.own_server()) if server is None else server
            chosen = target.scratch_name() if name is None else name
            # No retries: they would hide failures inside the latencies.
            client = stack.enter_context(Client(address, chosen, token=token, retry_seconds=0))
            if name is None:
                capacity = len(lines or generated)
                settings: Options = {"capacity": capacity, "error_rate": DEFAULT_ERROR_RATE, "grow": True}
                settings.update(Options(**given))  # type: ignore[typeddict-item]  # click's names are ours
                stack.enter_context(target.scratch_filter(client, chosen, settings))
            urls = generated if lines is None else _distinct(lines, client)
            report = run(client, Plan(urls, probes or default_size, batch, connections), stop_if_asked)
        click.echo(msgspec.json.format(msgspec.json.encode(report)) if as_json else report.as_text())
        if plot and picture:
            from urlseen_service.cli.loadtest.plot import draw

            draw(report, picture, plot.suffix[1:].lower())
    if report.verdict == "broken":
        sys.exit(EXIT_BROKEN)


def _urls_in(file: str) -> Iterator[str]:
    for seeds in read_seeds(file, Reading()):
        yield from filter(str.strip, seeds.urls)
        yield from [""] * len(seeds.faults)  # so that they count as invalid


def _distinct(lines: list[str], client: Client) -> Distinct:
    stats = client.stats()
    urls = Distinct(lines, UrlRules(stats.rules, stats.drop_params))
    if not urls:
        raise InvalidInput("the file has no valid URL; give one a line, starting with http:// or https://")
    if urls.invalid or urls.repeats:
        click.echo(f"Left out {urls.invalid:,} invalid lines and {urls.repeats:,} repeated URLs.", err=True)
    return urls
