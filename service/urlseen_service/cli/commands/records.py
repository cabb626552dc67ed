"""`urlseen records`: duplicate rows in a table, and links between two."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from urlseen.files.opening import Reading
from urlseen_service.cli.options import together
from urlseen_service.cli.reading import reading_flags

_QUIET_SECONDS = 2
_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _names(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[Any]:
    lists = [[name for name in value.split(",") if name.strip()] for value in values]
    return lists if option.name == "rank" else [name for names in lists for name in names]


def _pairs(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    # A name may hold a comma, so only a value with several = is a list.
    listed = [part for value in values for part in (value.split(",") if value.count("=") > 1 else [value])]
    pairs = dict(part.partition("=")[::2] for part in listed)
    if len(pairs) < len(listed) or not all(map(str.strip, (*pairs, *pairs.values()))):
        raise click.BadParameter("give a column of each file, such as title=name, and each column only once.")
    return pairs


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    def names(flag: str, help: str) -> Callable[[Any], Any]:
        return click.option(flag, metavar="A,B", multiple=True, callback=_names, help=help)

    return together(
        click.option(
            "--report",
            type=_OUTPUT,
            help="Write an HTML page of every match, the doubtful ones with reasons, and the near misses.",
        ),
        names("--columns", "Compare only these columns.  [default: all but row ids]"),
        names("--ignore", "Do not compare these columns."),
        names("--rank", "Columns in order, the most telling first. Repeat it to average several opinions."),
        click.option(
            "--threshold",
            type=click.FloatRange(0, 1, min_open=True),
            help="The least score that makes a match; higher matches less.  [default: 0.53]",
        ),
        click.option(
            "--header-line",
            type=click.IntRange(1),
            help="Counted from 1.  [default: the first under any title]",
        ),
        click.option(
            "--pad-rows", is_flag=True, help="Accept rows with more or fewer cells than the header."
        ),
        reading_flags(sheets="the first"),
    )(command)


@click.group()
def records() -> None:
    """Find duplicate rows in a table, or link two tables."""


@records.command("dedupe")
@click.argument("file", type=_INPUT)
@click.option(
    "--output",
    type=_OUTPUT,
    help="Write the row that each cluster agrees with, unchanged. The ending names the format.",
)
@click.option(
    "--clusters",
    type=_OUTPUT,
    help="Write a CSV file of row,cluster,line,likely_cluster,sure_cluster. Rows are counted from 0.",
)
@click.option(
    "--from-clusters",
    type=_INPUT,
    help="Compare nothing: write --output from this clusters file, which you may have corrected.",
)
@click.option(
    "--merge",
    type=click.Choice(["sure", "likely"], case_sensitive=False),
    default="sure",
    show_default=True,
    help="With likely, also remove rows that are much alike but differ in a number or a word.",
)
@click.option(
    "--distinct",
    metavar="A,B",
    multiple=True,
    callback=_names,
    help="Rows that differ in one of these columns are never the same.",
)
@click.option(
    "--method",
    type=click.Choice(["default", "iwm", "rgm"], case_sensitive=False),
    default="default",
    help="iwm and rgm are the published methods, with a threshold of 0.8. They find much less.",
)
@_shared_options
def dedupe_command(
    file: Path,
    output: Path | None,
    clusters: Path | None,
    from_clusters: Path | None,
    report: Path | None,
    reading: Reading,
    **options: Any,
) -> None:
    """Find the rows that describe the same thing, however they are spelt. It needs no labels or settings.

    FILE is CSV or TSV with a header, JSON Lines, JSON, Parquet or xlsx, told by its ending. It is never
    changed. Empty rows are skipped and not counted. Only sure copies are removed: likely ones are
    counted, and listed by --report.

    \b
    Example:
      urlseen records dedupe shops.csv --output clean.csv --report report.html
    """
    # NumPy and SciPy take a moment to load, and `urlseen --help` imports every command.
    from urlseen.files import tables
    from urlseen.records import batch, outputs
    from urlseen.records.report import write_clusters_report

    outputs.check_outputs([output, clusters, report], [file, from_clusters or file])
    if from_clusters:
        if not output or clusters or report:
            raise click.UsageError("--from-clusters needs --output, and writes no --clusters or --report.")
        table = tables.read_table(file, reading)
        keep = outputs.rows_to_keep(from_clusters, table)
        tables.write_rows(output, table, keep)
        _tell(
            table.notes, f"{_counted(len(table.sheet.rows), len(keep))}, as {from_clusters} says.", wrote=True
        )
        return
    with _progress() as progress:
        progress("reading", 0)
        table = tables.read_table(file, reading)
        run = batch.explained_clusters(table.sheet, **options, progress=progress)
        found = run.found
        progress("writing", 0)
        if clusters:
            outputs.write_clusters(clusters, table, found)
        if report:
            write_clusters_report(report, file.name, table.sheet, run)
        if output:
            tables.write_rows(output, table, found.keep)
    summary = f"{_counted(len(found.labels), len(found.keep))}, at threshold {found.threshold:g}."
    if likely := len(set(found.sure)) - len(set(found.likely)):
        fate = "Likely duplicates that were kept" if options["merge"] == "sure" else "Of those, only likely"
        summary += f" {fate}: {likely:,}."
    _tell([*table.notes, *found.notes], summary, wrote=any((output, clusters, report)))


def _counted(rows: int, kept: int) -> str:
    return f"{rows:,} rows: {kept:,} kept, {rows - kept:,} duplicates"


@records.command("link")
@click.argument("left", type=_INPUT)
@click.argument("right", type=_INPUT)
@click.option(
    "--output",
    type=_OUTPUT,
    help="Write left_row,right_row,score (rows counted from 0), both rows' cells and their lines. The "
    "ending names the format.",
)
@click.option("--many", is_flag=True, help="Link a row with all that match it, not only with the best.")
@click.option(
    "--pair",
    metavar="LEFT=RIGHT",
    multiple=True,
    callback=_pairs,
    help="Compare two columns whose names differ. Repeat it for each pair.",
)
@_shared_options
def link_command(
    left: Path,
    right: Path,
    output: Path | None,
    report: Path | None,
    pair: dict[str, str],
    reading: Reading,
    **options: Any,
) -> None:
    """Pair each row of LEFT with the row of RIGHT that describes the same thing, if there is one.

    The files are CSV or TSV with a header, JSON Lines, JSON, Parquet or xlsx, told by their endings.
    Columns of the same name are compared, and those given with --pair.

    \b
    Example:
      urlseen records link ours.csv theirs.xlsx --output links.csv
    """
    from urlseen.files import tables
    from urlseen.records import batch, outputs, selection
    from urlseen.records.report import write_links_report

    outputs.check_outputs([output, report], [left, right])
    with _progress() as progress:
        progress("reading", 0)
        a, b = tables.read_table(left, reading), tables.read_table(right, reading)
        paired = selection.pair_columns(a.sheet, b.sheet, pair)
        found, evidence = batch.explained_links(a.sheet, paired, **options, progress=progress)
        progress("writing", 0)
        if report:
            write_links_report(report, f"{left.name} and {right.name}", a.sheet, paired, found, evidence)
        if output:
            outputs.write_links(output, a, b, found)
    summary = (
        f"{len(a.sheet.rows):,} and {len(b.sheet.rows):,} rows: {len(found.pairs):,} links, "
        f"at threshold {found.threshold:g}."
    )
    _tell([*a.notes, *b.notes, *found.notes], summary, wrote=any((output, report)))


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    """Show a bar on a terminal. A log gets a line for each stage, once the run has taken a while."""
    from tqdm import tqdm

    form = "{desc:20} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1, bar_format=form, leave=False, disable=not sys.stderr.isatty()) as bar:
        started, last_stage = time.monotonic(), ""

        def show(stage: str, done: float) -> None:
            nonlocal last_stage
            if not bar.disable:
                bar.n = min(done, 1)
                bar.set_description_str(stage)
            elif stage != last_stage and time.monotonic() - started > _QUIET_SECONDS:
                click.echo(f"{stage}…", err=True)
            last_stage = stage

        yield show


def _tell(notes: list[str], summary: str, wrote: bool) -> None:
    for note in notes:
        click.echo(f"Note: {note}", err=True)
    click.echo(summary if wrote else f"{summary} Nothing was written: add --output or --report.", err=True)
