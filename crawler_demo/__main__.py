"""The command line."""

import contextlib
import sys
from pathlib import Path

import click

from crawler_demo import own_server, pace, sample_site
from crawler_demo.report import Report
from crawler_demo.settings import Settings
from crawler_demo.supervisor import run_workers
from crawler_demo.urls import clean_start_url
from urlseen import Client, InvalidInput, UnknownFilter, UrlseenError

SAMPLE_FILTER = "demo-sample"
POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.argument("urls", nargs=-1)
@click.option(
    "--server",
    envvar="URLSEEN_SERVER",
    show_envvar=True,
    help="A running urlseen server. Without one, a server is started that forgets the crawl afterwards.",
)
@click.option("--token", envvar="URLSEEN_TOKEN", show_envvar=True, help="The server's token.")
@click.option(
    "--filter",
    help="The filter that holds the crawl.",
    show_default=f"demo; for the sample site {SAMPLE_FILTER}, which is emptied first",
)
@click.option("--workers", default=3, type=click.IntRange(1, 64), help="Worker processes.")
@click.option(
    "--per-host",
    default=6,
    type=click.IntRange(1, 1000),
    help="Requests to one host at a time, over all workers.",
)
@click.option("--timeout-seconds", default=30.0, type=POSITIVE, help="Time allowed for one fetch.")
@click.option(
    "--max-bytes", default=5_000_000, type=click.IntRange(1), help="Larger pages are parked as failed."
)
@click.option(
    "--lease-seconds", default=30.0, type=POSITIVE, help="How soon a dead worker's pages go to another."
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Append a line of JSON to this file for each page.",
)
def main(
    urls: tuple[str, ...],
    server: str | None,
    token: str | None,
    filter: str | None,
    workers: int,
    per_host: int,
    timeout_seconds: float,
    max_bytes: int,
    lease_seconds: float,
    output: Path | None,
) -> None:
    """Crawl the sites of URLS, obeying robots.txt, and fetch each page once.

    With no URL, crawl a small sample site on this machine. With --server, the same command resumes a crawl
    that was stopped or killed.
    """
    try:
        with contextlib.ExitStack() as stack:
            start_urls = [clean_start_url(url) for url in urls]
            if output:
                output.touch(0o600)
            server = server or stack.enter_context(own_server.running(token))
            name = filter or ("demo" if urls else SAMPLE_FILTER)
            client = stack.enter_context(Client(server, name, token=token))
            if name == SAMPLE_FILTER and not urls:
                with contextlib.suppress(UnknownFilter):
                    client.delete()
            start_urls = start_urls or [stack.enter_context(sample_site.running())]
            client.create()
            pace.start_slowly(client)
            _enqueue_start(client, start_urls)
            settings = Settings(
                server,
                token,
                name,
                start_urls,
                workers,
                per_host,
                timeout_seconds,
                max_bytes,
                lease_seconds,
                output,
            )
            report = Report()
            is_complete = run_workers(settings, report)
            click.echo(report.summary(client))
            has_only_failed = not report.counts["pages fetched"] and client.stats().queue.failed
    except (UrlseenError, OSError) as error:
        raise click.ClickException(str(error)) from error
    sys.exit(0 if is_complete and not has_only_failed else 1)


def _enqueue_start(client: Client, urls: list[str]) -> None:
    answers = client.enqueue(urls)
    if None in answers:
        raise InvalidInput(f"The server refuses {urls[answers.index(None)]!r:.200}.")
    if all(answers):
        queue = client.stats().queue
        left = queue.pending + queue.claimed
        click.echo(
            f"This filter has begun the crawl, and {left:,} URLs are left. A new --filter starts afresh."
        )


if __name__ == "__main__":
    main(prog_name="python -m crawler_demo")
