"""`urlseen snapshot`, `verify` and `restore`."""

from pathlib import Path

import click

from urlseen import InvalidInput
from urlseen.core.transfer import snapshots
from urlseen.stores import DEFAULT_NAME
from urlseen_service.cli import options
from urlseen_service.cli.commands.combine import write_filter

_file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))


@click.command()
@click.argument("output", default="urlseen-snapshots/")
@options.store
@options.name
@click.option(
    "--keep", type=click.IntRange(1), help="Then delete all but this many of its snapshots in the folder."
)
def snapshot(output: str, store: str, name: str, keep: int | None) -> None:
    """Write a filter with its queue, pages and records into one checksummed file.

    OUTPUT is a file, or a folder (one that exists, or ends in /), where the file is named by the filter
    and the time; by default urlseen-snapshots/. A server may go on writing meanwhile.
    Prints the file's path.
    """
    path = Path(output)
    is_folder = output.endswith("/") or path.is_dir()
    if keep and not is_folder:
        raise InvalidInput(f"--keep needs a folder; write {output}/")
    if path.suffix == ".bloom" or (path.is_file() and not snapshots.is_replaceable(path)):
        raise InvalidInput(
            f"{path} is not a snapshot and must not be overwritten by one; choose another name"
        )
    with options.opened(store, name) as engine, options.progress_bar("snapshot") as progress:
        if is_folder:
            saved = snapshots.save_in(path, engine.name, engine.data, keep, progress)
        else:
            saved = snapshots.save(engine.data, path, progress)
    click.echo(saved.path)


@click.command()
@_file
def verify(file: Path) -> None:
    """Check that a snapshot is whole, to the last bit.

    Of a .bloom file it checks the header, the length and the queue; its bits carry no checksum.
    """
    if file.suffix == ".bloom":
        with options.opened(str(file), DEFAULT_NAME) as engine:
            click.echo(
                f"{file} opens with {engine.stats().count:,} URLs; only a snapshot's bits can be verified"
            )
        return
    with options.progress_bar("verify") as progress:
        found = snapshots.verify(file, progress)
    click.echo(f"{file} is whole: {found.count:,} URLs, {found.queued:,} in the queue")


@click.command()
@_file
@options.store
@options.name
@options.replace
def restore(file: Path, store: str, name: str, replace: bool) -> None:
    """Make a filter from a snapshot, after checking it.

    The filter appears in one step, and running servers switch to it. Until then the store is unchanged.
    """
    with options.progress_bar("verify") as progress:
        snapshots.verify(file, progress)
    write_filter("restore", snapshots.load(file), store, name, replace)
