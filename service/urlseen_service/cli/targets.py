"""Where an operator's command acts: on a store itself, or through a running server."""

import contextlib
import functools
from typing import Any, NamedTuple

import click
from click.core import ParameterSource

from urlseen.api.client import Client
from urlseen.api.client.protocol import Route
from urlseen.api.filter import Filter
from urlseen.api.operating import Filters
from urlseen.core.settings import Options
from urlseen.stores import DEFAULT_NAME, locate
from urlseen_service.cli import options

# Somebody is waiting at a terminal, yet dropping millions of URLs takes its time.
_RETRY_SECONDS = 2
_TIMEOUT_SECONDS = 600


class Target(NamedTuple):
    store: str
    server: str | None
    token: str | None

    def open(self, name: str, settings: Options | None = None) -> Filter | Client:
        """Open a filter. With `settings`, even empty ones, create it if it is missing."""
        if self.server is None:
            return Filter(self.store, name, create=settings is not None, **settings or {})
        client = self.client(name)
        if settings and any(value is not None for value in settings.values()):
            client.create(**settings)
        elif settings is not None:
            client._ensure()
        return client

    def names(self) -> list[str]:
        """Return every filter's name, also of those that cannot be read."""
        if self.server is None:
            with contextlib.closing(locate(self.store, DEFAULT_NAME)[0]) as store:
                return store.names()
        with self.client(DEFAULT_NAME) as client:
            found = client._driver.run(client._service.call(Route("GET", "/filters"), Filters))
        return sorted([stats.name for stats in found.filters] + [broken.name for broken in found.broken])

    def client(self, name: str) -> Client:
        assert self.server is not None
        return Client(
            self.server,
            name,
            token=self.token,
            timeout_seconds=_TIMEOUT_SECONDS,
            retry_seconds=_RETRY_SECONDS,
        )


def store_or_server(command: options.Command) -> options.Command:
    """Add `--store`, `--server` and `--token`, and pass them as one `target`."""

    @functools.wraps(command)
    def gathered(store: str, server: str | None, token: str | None, **others: Any) -> Any:
        source = click.get_current_context().get_parameter_source("store")
        if server is not None and source is ParameterSource.COMMANDLINE:
            raise click.UsageError("give --store or --server, not both")
        return command(target=Target(store, server, token), **others)

    return options.together(
        options.store,
        # No variable sets it: a shell that is set up for crawling must not redirect `drop` or `delete`.
        click.option("--server", metavar="URL", help="Act through this running server, not on a store."),
        options.flag("--token", help="That server's token."),
    )(gathered)


one_filter = options.together(store_or_server, options.name)
