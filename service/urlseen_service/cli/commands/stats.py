"""`urlseen stats` and `urlseen size`."""

from datetime import datetime
from typing import Any

import click
import msgspec
from tqdm import tqdm

from urlseen.core.settings import Settings, show
from urlseen_service.cli import options, targets

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.command()
@targets.one_filter
@_json
def stats(target: targets.Target, name: str, as_json: bool) -> None:
    """Show a filter's settings, fill, error rate and queue."""
    with target.open(name) as urls:
        _print(msgspec.to_builtins(urls.stats()), as_json)


@click.command()
@options.capacity
@options.error_rate
@options.expire_after
@options.removable
@_json
def size(as_json: bool, **given: Any) -> None:
    """Show the bytes that a filter needs for a capacity and an error rate.

    With --expire-after, the capacity is the URLs recorded in one period, at an even pace.
    """
    settings = Settings().with_options(given)
    size_bytes = settings.new_manifest(0).planned_bytes
    figures = {"capacity": settings.capacity, "error_rate": settings.error_rate, "size_bytes": size_bytes}
    _print(figures | {"bits_per_url": round(size_bytes * 8 / settings.capacity, 1)}, as_json)


def _print(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(figures)))
        return
    figures |= {f"queue {key}": value for key, value in figures.pop("queue", {}).items()}
    for key, value in figures.items():
        click.echo(f"{key:<23}{_readable(key, value)}")


def _readable(key: str, value: Any) -> str:
    if key == "size_bytes":
        return f"{value:,} ({tqdm.format_sizeof(value, 'B')})"
    if value and key.startswith(("last_", "created")):
        return datetime.fromtimestamp(value).astimezone().isoformat(" ", "seconds")
    if type(value) is int:
        return f"{value:,}"
    if isinstance(value, float) and key != "expire_after":
        return f"{value:.4g}"
    return value if isinstance(value, str) else show(key, value)
