"""How far a stage has come."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

_SECONDS_BETWEEN_LINES = 30

Item = TypeVar("Item")

_listener: Callable[[float], object] | None = None


def reached(share: float) -> None:
    """Say how much of the running task is done, if anyone is listening."""
    if _listener:
        _listener(share)


@contextlib.contextmanager
def listening(listener: Callable[[float], object]) -> Iterator[None]:
    global _listener
    _listener = listener
    try:
        yield
    finally:
        _listener = None


@contextlib.contextmanager
def stage(title: str, note: str = "") -> Iterator[Callable[[float], None]]:
    """Give a function that takes the share done. A terminal gets a bar, and a log a line now and then."""
    from tqdm import tqdm  # Workers never need it.

    start = said = time.monotonic()
    form = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    # Without its thread, an interrupt can leave no lock held that the exit would wait for.
    tqdm.monitor_interval = 0
    with tqdm(desc=title, total=1, bar_format=form, disable=None, leave=False, miniters=0) as bar:

        def show(share: float) -> None:
            nonlocal said
            bar.update(min(share, 1) - bar.n)
            if bar.disable and time.monotonic() - said > _SECONDS_BETWEEN_LINES:
                said = time.monotonic()
                say(f"{title}: {share:.0%}")

        yield show
    say(f"{title}: done in {time.monotonic() - start:.1f} s{note}")


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def each(items: Sequence[Item], show: Callable[[float], None]) -> Iterator[Item]:
    """Yield the items, and show how far the work on them has come."""
    for done, item in enumerate(items):
        show(done / len(items))
        with listening(lambda share, done=done: show((done + share) / len(items))):  # type: ignore[misc]
            yield item


def counts(named: dict[str, int]) -> str:
    return "; ".join(f"{name}: {count:,}" for name, count in named.items())
