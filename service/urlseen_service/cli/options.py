"""Flags that several commands share, and their progress bar."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import click

from urlseen import InvalidInput
from urlseen.core.engine import Engine
from urlseen.core.settings import Options, Settings, parse_duration
from urlseen.stores import DEFAULT_NAME, locate

DEFAULT_STORE = "urlseen-data"
DEFAULTS = Settings()

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def flag(name: str, *other_names: str, **details: Any) -> Decorator:
    """Make an option that can also be set by the environment variable URLSEEN_NAME."""
    variable = "URLSEEN_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *other_names, envvar=variable, show_envvar=True, **details)


def together(*decorators: Decorator) -> Decorator:
    """Make one decorator of several options, which --help lists in this order."""
    return lambda command: functools.reduce(
        lambda inner, option: option(inner), reversed(decorators), command
    )


class Quantity(click.ParamType):  # type: ignore[type-arg]
    """A whole number as people write it: 10000000, 10,000,000, 10_000_000, 1e7, 10M, or 16GB."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        pattern = r"(\d{1,3}(?:,\d{3})+|\d[\d_]{0,20}(?:\.\d+)?(?:e\d{1,2})?) ?(?:([kmgt])b?)?"
        if match := re.fullmatch(pattern, str(value).strip().lower()):
            number: float = float(re.sub("[,_]", "", match[1])) * 1000 ** " kmgt".index(match[2] or " ")
            # Without a unit, 10.000 is ten to some and ten thousand to others.
            if match[2] or "e" in match[1] or "." not in match[1]:
                return round(number)
        raise click.BadParameter(f"{value!r} is not a whole number such as 10000000, 1e7 or 10M", ctx, param)


class Duration(click.ParamType):  # type: ignore[type-arg]
    name = "duration"

    def __init__(self, may_be_zero: bool = False) -> None:
        self._may_be_zero = may_be_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            seconds = parse_duration(str(value))
        except InvalidInput as error:
            self.fail(str(error), param, ctx)
        if not (seconds or self._may_be_zero):
            self.fail("a duration is longer than 0; leave the flag out for none", param, ctx)
        return seconds


store = flag(
    "--store",
    default=DEFAULT_STORE,
    show_default=True,
    metavar="STORE",
    help="A folder, `memory`, or a redis://, rediss://, redis+cluster:// or redis+sentinel:// address.",
)
name = click.option(
    "--filter", "name", default=DEFAULT_NAME, show_default=True, metavar="NAME", help="The filter's name."
)
replace = click.option("--replace", is_flag=True, help="Replace a filter that has this name already.")

capacity = flag(
    "--capacity", type=Quantity(), help=f"URLs to make room for at first.  [default: {DEFAULTS.capacity}]"
)
error_rate = flag(
    "--error-rate",
    type=float,
    help=f"The most new URLs that may be called seen.  [default: {DEFAULTS.error_rate}]",
)
expire_after = flag(
    "--expire-after", type=Duration(), help="Make a URL new again this long after, as in 30d."
)
removable = flag(
    "--removable", is_flag=True, default=None, help="Allow forgetting URLs, at four times the size."
)
_SETTINGS = [
    capacity,
    error_rate,
    flag("--hash", type=click.Choice(["md5-sha1", "murmur3"]), help=f"[default: {DEFAULTS.hash}]"),
    flag("--no-grow", is_flag=True, help="Refuse new URLs at capacity, instead of growing."),
    flag(
        "--rules",
        type=click.Choice(["standard", "aggressive", "none"]),
        help=f"Which spellings count as one URL; aggressive can lose pages.  [default: {DEFAULTS.rules}]",
    ),
    flag("--drop-params", metavar="LIST", help="Query parameters to ignore, as in 'utm_*,sid'."),
    expire_after,
    removable,
    flag(
        "--group-by",
        type=click.Choice(["host", "domain"]),
        help=f"With domain, each registered domain is one host of the queue.  [default: {DEFAULTS.group_by}]",
    ),
    flag(
        "--log-bytes",
        type=Quantity(),
        help="Room for the log of visits; 0 for none.  [default: 1G in a folder, else 64M]",
    ),
]


def settings(command: Command) -> Command:
    """Add the flags of a filter's settings, and pass those that were given as one `settings`."""

    @functools.wraps(command)
    def gathered(no_grow: bool, **flags: Any) -> Any:
        given = {name: flags.pop(name) for name in Options.__annotations__ if name in flags}
        return command(settings=given | {"grow": False if no_grow else None}, **flags)

    return together(*_SETTINGS)(gathered)


@contextlib.contextmanager
def opened(store: str, name: str, settings: Options | None = None, create: bool = False) -> Iterator[Engine]:
    backend, name = locate(store, name)
    with (
        contextlib.closing(backend),
        contextlib.closing(Engine.open(backend, name, settings or {}, create)) as engine,
    ):
        yield engine


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    from tqdm import tqdm  # Slow to import, and `urlseen new` never needs it.

    with tqdm(desc=title, unit="B", unit_scale=True, disable=None, leave=False) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done)

        yield advance
