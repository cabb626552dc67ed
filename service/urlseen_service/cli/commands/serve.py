"""`urlseen serve`."""

import logging
from pathlib import Path
from typing import Any

import click

from urlseen.core.catalog import Caps
from urlseen_service.cli import options
from urlseen_service.cli.options import DEFAULTS, Duration, Quantity, flag
from urlseen_service.http.config import Config


class _Port(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        # Kubernetes sets URLSEEN_PORT=tcp://… in every pod that can see a Service named urlseen.
        value = super().resolve_envvar_value(ctx)
        return None if value and value.startswith("tcp://") else value


@click.command()
@options.store
@flag("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@flag(
    "--port",
    cls=_Port,
    type=click.IntRange(0, 65535),
    default=8080,
    show_default=True,
    help="0 takes a free one.",
)
@flag(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    help="Processes, sharing the filters.",
)
@options.settings
@flag(
    "--max-attempts", type=int, help=f"Claims of a URL before it fails.  [default: {DEFAULTS.max_attempts}]"
)
@flag("--token", help="The secret that every route but /healthz and /readyz asks for.")
@flag("--worker-token", help="A second secret, which may crawl and read but not delete or change.")
@flag("--no-token", is_flag=True, help="Listen beyond loopback without a token.")
@flag("--allow-host", "allow_hosts", multiple=True, metavar="NAME", help="A Host to accept, as from a proxy.")
@flag(
    "--max-filters",
    type=click.IntRange(1),
    default=Caps().filters,
    show_default=True,
    help="Cap on named filters.",
)
@flag(
    "--max-total-size",
    type=Quantity(),
    default=f"{Caps().total_bytes // 10**9}GB",
    show_default=True,
    help="Create no filter that takes the total past this.",
)
@flag(
    "--snapshot-dir",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default="urlseen-snapshots",
    show_default=True,
    help="Where the server writes snapshots.",
)
@flag("--snapshot-every", type=Duration(), help="Snapshot every filter this often, as in 6h.")
@flag(
    "--snapshot-keep",
    type=click.IntRange(1),
    default=7,
    show_default=True,
    help="Snapshots kept of each filter.",
)
def serve(max_filters: int, max_total_size: int, **flags: Any) -> None:
    """Run the HTTP service.

    A filter's settings are stored with it, so it reopens with no flags; a flag that contradicts them is
    refused. They are also the defaults of filters made by PUT /filters/NAME. SIGTERM drains and syncs.
    """
    from urlseen_service.http import server  # Not at the top, so that `urlseen --help` stays quick.

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    logging.getLogger("urlseen").setLevel(logging.INFO)
    server.serve(Config(caps=Caps(max_filters, max_total_size), **flags))
