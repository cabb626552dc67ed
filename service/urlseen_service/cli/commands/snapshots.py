"""`urlseen snapshot`, `verify` and `restore`."""

from pathlib import Path

import click
from click.core import ParameterSource

from urlseen import InvalidInput, UrlseenError
from urlseen.core.transfer import snapshots
from urlseen.stores import DEFAULT_NAME
from urlseen_service.cli import options, targets
from urlseen_service.cli.commands.combine import write_filter

_file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))


@click.command()
@click.argument("output", required=False)
@targets.one_filter
@click.option(
    "--keep", type=click.IntRange(1), help="Then delete all but this many of its snapshots in the folder."
)
def snapshot(output: str | None, target: targets.Target, name: str, keep: int | None) -> None:
    """Write each filter, with its queue, pages and records, into a checksummed file. Print the paths.

    OUTPUT is a folder (one that exists, or ends in /), where each file is named by its filter and the time;
    by default urlseen-snapshots/. Or it is a file, for one filter. A server may go on writing meanwhile.
    With --server, that server writes into its own --snapshot-dir.
    """
    is_named = click.get_current_context().get_parameter_source("name") is not ParameterSource.DEFAULT
    if target.server and (output or keep):
        raise InvalidInput("a server writes into its own --snapshot-dir; leave out OUTPUT and --keep")
    path = Path(output := output or "urlseen-snapshots/")
    is_folder = output.endswith("/") or path.is_dir()
    if keep and not is_folder:
        raise InvalidInput(f"--keep needs a folder; write {output}/")
    if path.suffix == ".bloom" or (path.is_file() and not snapshots.is_replaceable(path)):
        raise InvalidInput(
            f"{path} is not a snapshot and must not be overwritten by one; choose another name"
        )
    names = [name] if is_named or target.store.endswith(".bloom") else target.names() or [name]
    if not is_folder and len(names) > 1:
        if name not in names:
            raise InvalidInput(
                f"a file holds one filter; give a folder, or --filter and one of {', '.join(names)}"
            )
        left_out, names = [other for other in names if other != name], [name]
        click.echo(
            f"Note: a file holds one filter. Give a folder to include {', '.join(left_out)}.", err=True
        )
    failures = []
    for each in names:
        try:
            click.echo(_save(target, each, path, is_folder, keep))
        except UrlseenError as error:
            if len(names) == 1:
                raise
            failures.append(f"{each}: {error}")  # One broken filter must not cost the others their backup.
    if failures:
        raise click.ClickException(f"no snapshot of {'; '.join(failures)}")


def _save(target: targets.Target, name: str, path: Path, is_folder: bool, keep: int | None) -> str:
    if target.server:
        with target.client(name) as client:
            return client._driver.run(client._service.post("/snapshots", {}, snapshots.Snapshot)).path
    with options.opened(target.store, name) as engine, options.progress_bar("snapshot") as progress:
        if is_folder:
            return snapshots.save_in(path, engine.name, engine.data, keep, progress).path
        return snapshots.save(engine.data, path, progress).path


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
