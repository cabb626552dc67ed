"""`urlseen pages`: near-duplicate pages and copied passages in files."""

import contextlib
import functools
import signal
import sys
from collections.abc import Callable
from typing import Any, Unpack, cast

import click
import msgspec

from urlseen import InvalidInput
from urlseen.corpus import outputs
from urlseen.corpus.dedupe import Targets, dedupe
from urlseen.corpus.inputs import find_inputs
from urlseen.corpus.job import CorpusJob
from urlseen.corpus.passages import Scope, list_pairs
from urlseen.corpus.places import Place, locate, remote_errors
from urlseen.corpus.reading import Summary
from urlseen.corpus.sources import read_input, with_starter
from urlseen.pages import PageSettings, report
from urlseen.pages.comparison import examine
from urlseen.pages.documents import Fields
from urlseen.pages.kept import MAX_PAGES_PER_PASSAGE
from urlseen.pages.search import CODE_K, CODE_WINDOW, Search, make_search
from urlseen.pages.settings import Changes
from urlseen_service.cli import options

_DEFAULT = PageSettings()
_PATH = click.Path(exists=True)
# Starter code can be named, and one solution that goes round a class has more than a few copies.
_MAX_DOCUMENTS_OF_CODE = 100


def _setting(name: str, kind: "click.ParamType[Any]", help: str) -> options.Decorator:
    # No default of click's, so that a store's own settings can apply.
    flag = "--" + name.replace("_", "-")
    return click.option(flag, type=kind, help=f"{help}  [default: {getattr(_DEFAULT, name)}]")


def _place(*names: str, metavar: str, help: str, **details: Any) -> options.Decorator:
    def convert(context: click.Context, option: click.Parameter, name: str | None) -> Place | None:
        return locate(name) if name else None

    return click.option(*names, metavar=metavar, callback=convert, help=help, **details)


_similarity = options.together(
    _setting("threshold", click.FLOAT, "The share of shingles (0.1 to 1) that makes a near-duplicate."),
    _setting(
        "shingles",
        click.Choice(["words", "characters"], case_sensitive=False),
        "What the overlapping pieces that are compared consist of.",
    ),
    _setting("shingle_size", click.INT, "How many words or characters make a shingle."),
    click.option(
        "--similarity-only/--no-similarity-only",
        default=None,
        help="Also drop pages of one template whose headings, figures or links differ.",
    ),
)
_winnowing = options.together(
    _setting("k", click.INT, "Letters in the runs that passages are found by."),
    _setting("window", click.INT, "A passage has at least k + window - 1 letters. Smaller is slower."),
)
_searching = options.together(
    _winnowing,
    click.option("--gap", default=0, show_default=True, help="Join passages this many characters apart."),
    click.option(
        "--min-length", default=0, show_default=True, help="Then drop passages of fewer characters."
    ),
    click.option(
        "--code",
        is_flag=True,
        help="Compare source code by its tokens, whatever its names, comments and layout. --k and --window "
        f"then count tokens, and are {CODE_K} and {CODE_WINDOW}.",
    ),
    click.option(
        "--language", metavar="NAME", help="Read code as this language of Pygments.  [default: by file name]"
    ),
    click.option(
        "--starter",
        metavar="PATH",
        multiple=True,
        help="Ignore what this file or folder has, as everyone was given it. May be repeated.",
    ),
)
_report_pairs = click.option(
    "--report-pairs", type=click.IntRange(1), default=1000, show_default=True, help="Pairs in the report."
)
_encoding = click.option("--encoding", help="Such as cp1252.  [default: what a file declares, else UTF-8]")
_corpus = options.together(
    click.argument("files", nargs=-1, required=True),
    click.option("--id-field", default="id", show_default=True, help="Field with the id; else FILE:LINE."),
    click.option("--text-field", default="text", show_default=True, help="Field with plain text."),
    click.option("--html-field", default="html", show_default=True, help="Field with HTML, if no text."),
    _encoding,
    _place(
        "--work-dir",
        metavar="DIR",
        help="Keep the finished work here, also after the run.  [default: a hidden folder at the output]",
    ),
    click.option("--workers", type=click.IntRange(1, 100_000), help="Tasks at once.  [default: one a core]"),
    click.option(
        "--ray", metavar="ADDRESS", help="Run on a Ray cluster: HOST:PORT, `auto`, or `local` to start one."
    ),
)


def _over_a_corpus(command: Callable[..., Summary]) -> options.Command:
    """Add the flags of a CorpusJob, pass that as the first argument, and print the summary."""

    @functools.wraps(command)
    def run(files: tuple[str, ...], **flags: Any) -> None:
        # Unwind, so that workers end and unfinished files are removed.
        for stop in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) != signal.SIG_IGN:
                signal.signal(stop, lambda number, _: sys.exit(128 + number))
        fields = Fields(*(flags.pop(f"{name}_field") for name in Fields._fields))
        with remote_errors():
            inputs = find_inputs(files, flags.pop("encoding"))
            job = CorpusJob(inputs, fields, *map(flags.pop, ("work_dir", "workers", "ray")))
            summary = command(job, **flags)
        click.echo("\n".join(summary.lines), err=True)
        if not summary.is_whole:
            sys.exit(1)

    return _corpus(run)


def _search(flags: dict[str, Any], written: list[Place | None], encoding: str | None) -> Search:
    """Return what the flags of `_searching` and the settings ask for."""
    starter = find_inputs(flags.pop("starter"), encoding)
    outputs.check_apart(written, starter)
    asked = [flags.pop(name) for name in ("gap", "min_length", "code", "language")]
    return with_starter(make_search(cast(Changes, flags), *asked), starter)


@click.group()
def pages() -> None:
    """Find near-duplicate pages and copied passages."""


@pages.command("dedupe")
@_place(
    "--output-dir", metavar="DIR", help="Write each shard here, under its own name and in its own format."
)
@_place(
    "--output",
    metavar="FILE",
    help="Or write all to one file, compressed if it ends in .gz or .zst; for folders, to a new folder.",
)
@_place(
    "--clusters",
    metavar="FILE",
    help="Write a CSV file of id,cluster,similarity for every page. A cluster is the id of the kept page.",
)
@_place(
    "--report",
    "page",
    metavar="FILE",
    help="Write an HTML page with the clusters and the pairs near the threshold, each side by side.",
)
@_report_pairs
@click.option(
    "--store",
    metavar="STORE",
    help="Also compare with the pages in this folder or Redis, and add the kept ones. Running the same "
    "files again gives the same result. Settings are stored on first use.",
)
@options.name
@_similarity
@_winnowing
@click.option(
    "--passages/--no-passages",
    default=None,
    help="Whether a new store keeps the texts, to find copied passages later.  [default: passages]",
)
@_over_a_corpus
def dedupe_command(
    job: CorpusJob,
    output_dir: Place | None,
    output: Place | None,
    clusters: Place | None,
    page: Place | None,
    report_pairs: int,
    store: str | None,
    name: str,
    **changes: Unpack[Changes],
) -> Summary:
    """Drop near-duplicate pages from a crawl, keeping the first of each.

    FILES are shards (JSON Lines, Parquet, WARC or WET; plain, gzip or zstd), .html and .txt files, folders
    of either, or - for standard input. Any path may be an s3:// address. Whatever is not a page, or cannot
    be compared, is kept and counted. A line that is not JSON is reported and left out. After a crash, the
    same command goes on from the finished work. The exit status is 1 if a file was damaged.

    \b
    Example:
      urlseen pages dedupe crawl/ --output-dir clean/ --report report.html
    """
    with options.opened(store, name, create=True) if store else contextlib.nullcontext() as engine:
        index = engine.data.index("pages") if engine else None
        return dedupe(job, Targets(output_dir, output, clusters, page), index, changes, report_pairs)


@pages.command("passages")
@_place("--output", metavar="FILE", default="-", help="Write the CSV file here.  [default: standard output]")
@_place("--report", "page", metavar="FILE", help="Write an HTML page that links to each pair, side by side.")
@_report_pairs
@_searching
@click.option(
    "--submissions",
    is_flag=True,
    help="With --code: each of FILES is one document, whose own files are not compared with each other. If "
    "there is only one, each folder or file in it is.",
)
@click.option(
    "--max-documents",
    type=click.IntRange(2, 1000),
    help="Text in more documents than this is boilerplate, and is ignored.  "
    f"[default: {MAX_PAGES_PER_PASSAGE}; {_MAX_DOCUMENTS_OF_CODE} for code]",
)
@_over_a_corpus
def passages_command(
    job: CorpusJob,
    output: Place,
    page: Place | None,
    report_pairs: int,
    submissions: bool,
    max_documents: int | None,
    **flags: Any,
) -> Summary:
    """List the pairs of documents that share passages, with how much of each is shared, most first.

    FILES are read as by `urlseen pages dedupe`; with --code, they are source files and folders of them. The
    source in a pair is the document that comes first.

    \b
    Examples:
      urlseen pages passages essays/ --output pairs.csv --report pairs.html
      urlseen pages passages class/ --code --submissions --starter handout/ --report pairs.html
    """
    search = _search(flags, [output, page], job.inputs[0].encoding)
    if submissions and not search.is_code:
        raise InvalidInput("--submissions is for folders of source files: give --code too.")
    usual = _MAX_DOCUMENTS_OF_CODE if search.is_code else MAX_PAGES_PER_PASSAGE
    return list_pairs(job, search, Scope(max_documents or usual, submissions), output, page, report_pairs)


@pages.command()
@click.argument("a", type=_PATH)
@click.argument("b", type=_PATH)
@_place("--html", metavar="FILE", help="Write both texts side by side, with the passages marked.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the texts that the offsets refer to.")
@_similarity
@_searching
@_encoding
def compare(a: str, b: str, html: Place | None, as_json: bool, encoding: str | None, **flags: Any) -> None:
    """Print how similar two files are, and the passages they share.

    A and B are HTML or prose, in which letter case, white space and punctuation are ignored. Offsets count
    characters from 0: in the file, or for HTML in its main text. With --code they are source files, or
    folders of them.

    \b
    For reworded copies, try:
      urlseen pages compare a.txt b.txt --k 14 --window 4 --gap 200 --min-length 150
    """
    with remote_errors():
        (first,), (second,) = find_inputs([a], encoding), find_inputs([b], encoding)
        if html:
            outputs.check_apart([html], [first, second])
            outputs.check_html(html)
        search = _search(flags, [html], encoding)
        comparison, pair = examine(read_input(first, search), read_input(second, search), search)
        verdict = report.verdict(pair, comparison.similarity, comparison.reason)
        if html:
            with html.create_named() as file:
                file.write(report.side_by_side(f"Similarity {verdict}", pair))
    if as_json:
        click.echo(msgspec.json.encode(comparison))
    else:
        click.echo("\n".join([f"similarity {verdict}", *report.describe(pair)]))
