"""The flags that say how to read a user's file."""

import functools
from typing import Any

import click

from urlseen.files.opening import Reading
from urlseen_service.cli.options import Command, Decorator, together


def _delimiter(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(value or "", value)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise click.BadParameter("give one character, such as ';', or the word tab or space.")
    return delimiter


def reading_flags(sheets: str) -> Decorator:
    """Add the flags that every table takes.

    Pass them, with any other field of `Reading`, as one `reading`.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**flags: Any) -> Any:
            reading = Reading.take_from(flags)
            return command(reading=reading, **flags)

        return together(
            click.option(
                "--encoding",
                default="utf-8",
                help="Such as cp1252 or gb18030.  [default: UTF-8, or what a byte-order mark says]",
            ),
            click.option(
                "--delimiter", callback=_delimiter, help="Between cells.  [default: , ; | or tab, found]"
            ),
            click.option("--sheet", help=f"Which sheet of a workbook.  [default: {sheets}]"),
        )(gathered)

    return decorate


seed_files = together(
    click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True)),
    click.option(
        "--column",
        metavar="NAME|NUMBER",
        help="A table's column of URLs, counted from 1.  [default: the only one that holds URLs]",
    ),
    click.option("--domains", is_flag=True, help="Take example.org for https://example.org/."),
    click.option(
        "--whole-lines/--no-whole-lines",
        default=None,
        help="Take all of a line for the URL, with its spaces and commas.  [default: only with --rules none]",
    ),
    reading_flags(sheets="all"),
)
