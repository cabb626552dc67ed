"""`urlseen pages`: near-duplicate pages and copied passages in files."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

import click
import msgspec
from tqdm.contrib.logging import logging_redirect_tqdm

from urlseen import InvalidInput, Page
from urlseen.pages import Comparison, PageSettings, dedupe, report
from urlseen.pages import compare as compare_pages
from urlseen.pages.documents import Fields, decode_page, read_file
from urlseen.pages.outputs import check_outputs
from urlseen.pages.settings import Changes
from urlseen_bloom.files import atomic_file
from urlseen_service import options

_DEFAULT = PageSettings()
_EXCERPT_CHARACTERS = 60
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


def _setting(name: str, kind: "click.ParamType[Any]", help: str) -> Callable[[Any], Any]:
    # No default of click's, so that a store's own settings can apply.
    flag = "--" + name.replace("_", "-")
    return click.option(flag, type=kind, help=f"{help}  [default: {getattr(_DEFAULT, name)}]")


def _settings(command: Callable[..., None]) -> Callable[..., None]:
    shingles = click.Choice(["words", "characters"], case_sensitive=False)
    for option in (
        _setting("window", click.INT, "A passage has at least k + window - 1 letters. Smaller is slower."),
        _setting("k", click.INT, "Letters in the runs that passages are found by."),
        _setting("shingle_size", click.INT, "How many words or characters make a shingle."),
        _setting("shingles", shingles, "What the overlapping pieces that are compared consist of."),
        _setting("threshold", click.FLOAT, "The share of shingles (0.1 to 1) that makes a near-duplicate."),
    ):
        command = option(command)
    return command


@click.group()
def pages() -> None:
    """Find near-duplicate pages and copied passages."""


@pages.command("dedupe")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="Copy all but the duplicates here, unchanged: to a file (gzipped if it ends in .gz), or for "
    "folders to a new folder.",
)
@click.option(
    "--clusters",
    type=_OUTPUT_FILE,
    help="Write a CSV file of id,cluster for every page. A cluster is the id of the page that was kept.",
)
@click.option(
    "--store",
    metavar="STORE",
    help="Also compare with the pages in this folder or Redis, and add the kept ones. Running the same "
    "paths again gives the same result. Settings are stored on first use.",
)
@options.name
@click.option("--id-field", default="id", show_default=True, help="JSON field with the id; else FILE:LINE.")
@click.option("--text-field", default="text", show_default=True, help="JSON field with plain text.")
@click.option("--html-field", default="html", show_default=True, help="JSON field with HTML, if no text.")
@_settings
@click.option(
    "--passages/--no-passages",
    default=None,
    help="Whether a new store keeps the texts, to find copied passages later.  [default: passages]",
)
@click.option("--workers", type=click.IntRange(1, 256), help="Processes that read.  [default: one a core]")
def dedupe_command(
    files: tuple[Path, ...],
    output: Path | None,
    clusters: Path | None,
    store: str | None,
    name: str,
    id_field: str,
    text_field: str,
    html_field: str,
    workers: int | None,
    **changes: Unpack[Changes],
) -> None:
    """Drop near-duplicate pages from a crawl, keeping the first of each.

    FILES are JSON Lines or WARC (either may be gzipped), or folders of .html and .txt files. Of HTML, the
    main content is compared. Whatever is not a page, or cannot be compared, is kept and counted. A line that
    is not JSON is reported and left out. The exit status is 1 if a file was damaged.

    \b
    Example:
      urlseen pages dedupe crawl.jsonl.gz --output clean.jsonl.gz --clusters clusters.csv
    """
    # Unwind, so that the scratch index and unfinished outputs are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with (
        options.opened(store, name, create=True) if store else contextlib.nullcontext() as engine,
        options.progress_bar("reading") as advance,
        logging_redirect_tqdm(),
    ):
        summary = dedupe.dedupe(
            files,
            output=output,
            clusters=clusters,
            store=engine.data.index("pages") if engine else None,
            changes=changes,
            fields=Fields(id_field, text_field, html_field),
            workers=workers or os.cpu_count() or 1,
            advance=advance,
        )
    click.echo(_describe(summary), err=True)
    if summary.damaged_files:
        sys.exit(1)


@pages.command()
@click.argument("a", type=_FILE)
@click.argument("b", type=_FILE)
@click.option("--html", type=_OUTPUT_FILE, help="Write both texts side by side, with the passages marked.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the texts that the offsets refer to.")
@_settings
@click.option("--gap", default=0, show_default=True, help="Join passages this many characters apart.")
@click.option("--min-length", default=0, show_default=True, help="Then drop passages of fewer characters.")
def compare(
    a: Path, b: Path, html: Path | None, as_json: bool, gap: int, min_length: int, **changes: Unpack[Changes]
) -> None:
    """Print how similar two files are, and the passages they share.

    A and B are HTML, prose or source code. Letter case, white space and punctuation are ignored. Offsets
    count characters from 0: in the file, or for HTML in its main text.

    \b
    For reworded copies, try:
      urlseen pages compare a.txt b.txt --k 14 --window 4 --gap 200 --min-length 150
    """
    check_outputs([html], [a, b])
    comparison = compare_pages(_read_page(a), _read_page(b), gap=gap, min_length=min_length, **changes)
    if html:
        with atomic_file(html) as file:
            file.write(report.render(comparison, click.format_filename(a), click.format_filename(b)).encode())
    click.echo(msgspec.json.encode(comparison) if as_json else _describe_comparison(comparison))


def _read_page(path: Path) -> Page:
    try:
        return decode_page(click.format_filename(path), *read_file(path))
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def _describe(summary: dedupe.Summary) -> str:
    rare = {
        "kept without comparing": summary.not_compared,
        "other records or files kept": summary.others,
        "bad lines left out": summary.bad_lines,
        "damaged files": summary.damaged_files,
    }
    counts = {"pages kept": summary.kept, "duplicates": summary.duplicates}
    counts |= {name: count for name, count in rare.items() if count}
    return "; ".join(f"{name}: {count:,}" for name, count in counts.items())


def _describe_comparison(comparison: Comparison) -> str:
    verdict = "near-duplicates" if comparison.duplicate else f"different pages: {comparison.reason}"
    lines = [f"similarity {comparison.similarity:.3f} ({verdict})", f"passages: {len(comparison.passages)}"]
    for passage in comparison.passages:
        excerpt = " ".join(comparison.text[passage.start : passage.end].split())
        if len(excerpt) > _EXCERPT_CHARACTERS:
            excerpt = excerpt[:_EXCERPT_CHARACTERS] + "…"
        where = f"A {passage.start}-{passage.end} = B {passage.source_start}-{passage.source_end}"
        # As a literal, so that a page's control characters cannot drive the terminal.
        lines.append(f"  {where}  {excerpt!r}")
    return "\n".join(lines)
