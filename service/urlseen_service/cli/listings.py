"""Listings for people and for programs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import click
import msgspec

Item = TypeVar("Item")

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
limit = click.option(
    "--limit", type=click.IntRange(0), default=100, show_default=True, help="Lines to print; 0 for all."
)


def first(items: Iterable[Item], limit: int) -> Iterator[Item]:
    """Yield up to `limit` items, or all for 0, and say so if there are more."""
    for count, item in enumerate(items):
        if limit and count == limit:
            click.echo(f"These are the first {limit:,}; --limit 0 prints all.", err=True)
            return
        yield item


def print_json(item: object) -> None:
    click.echo(msgspec.json.encode(item))


def print_cells(*cells: object) -> None:
    click.echo("\t".join(map(_printable, cells)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, *([_printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _printable(cell: object) -> str:
    # A crawled URL must not steer the operator's terminal, or forge a line.
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(cell))
