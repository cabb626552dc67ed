"""The `urlseen` command: finds the subcommand, and turns failures into one line."""

import importlib
import logging
import os
import signal
import sys

import click

from urlseen import UrlseenError
from urlseen.api.extras import MissingExtra

# Command -> its module in `commands`. Loaded on use, so that `urlseen new` never imports aiohttp or NumPy.
COMMANDS = {
    "serve": "serve",
    "new": "lines",
    "check": "lines",
    "stats": "stats",
    "size": "stats",
    "loadtest": "loadtest",
    "queue": "queue",
    "hosts": "hosts",
    "log": "log",
    "filters": "filters",
    "snapshot": "snapshots",
    "verify": "snapshots",
    "restore": "snapshots",
    "copy": "combine",
    "merge": "combine",
    "intersect": "combine",
    "pages": "pages",
    "records": "records",
}


def _in_place_of(name: str, error: MissingExtra) -> click.Command:
    """Return a command that `--help` can list, and that fails whatever it is given."""

    def fail() -> None:
        raise error

    takes_all = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, takes_all, fail, help=f"Needs the extra [{name}].", add_help_option=False)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        try:
            module = importlib.import_module(f"urlseen_service.cli.commands.{COMMANDS[cmd_name]}")
        except MissingExtra as error:
            return _in_place_of(cmd_name, error)
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UrlseenError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            # The reader left, as `head` does. End as quietly as other filters in a pipe.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="urlseen")
def main() -> None:
    """Tell a web crawler whether it has seen a URL, a page or a record."""
    logging.basicConfig(format="%(levelname)s: %(message)s")
