"""Deduplicating a corpus, from its shards to theirs."""

from functools import partial
from typing import NamedTuple

import numpy as np

from urlseen.corpus import deciding, dedupe_report, outputs, progress, reports, stored, writing
from urlseen.corpus.deciding import read_outcomes
from urlseen.corpus.job import CorpusJob, Run
from urlseen.corpus.origins import Output
from urlseen.corpus.places import Place
from urlseen.corpus.reading import Corpus, Summary
from urlseen.corpus.references import Flags, removable
from urlseen.pages.kept import KeptPages
from urlseen.pages.report import figure
from urlseen.pages.settings import Changes, resolve
from urlseen.stores.index.base import Index
from urlseen_bloom.errors import InvalidInput


class Targets(NamedTuple):
    output_dir: Place | None
    output: Place | None
    clusters: Place | None
    report: Place | None


def dedupe(
    job: CorpusJob, targets: Targets, store: Index | None, changes: Changes, report_pairs: int
) -> Summary:
    output_dir, *files = targets
    _check(job, targets)
    settings = resolve(store.parameters(), changes) if store else resolve(None, changes | {"passages": False})
    with Run(job, output_dir, files).started() as run:
        kind = targets.output and outputs.single_format(targets.output, job.inputs, run.shards)
        if output_dir:
            outputs.check_nothing_replaced(output_dir, run.shards, files)
        if store:
            output = Output(output_dir or targets.output, is_folder=not kind)
            settings = KeptPages(store).configure(changes)
            corpus = run.read("dedupe", ("store", settings), partial(stored.sketch_entry, settings))
            outcomes = stored.find_outcomes(corpus, store, settings, output)
        else:
            corpus = run.read("dedupe", settings, partial(deciding.sketch_keys, settings))
            outcomes = deciding.find_outcomes(corpus, settings)
        is_duplicate, gone = _fates(corpus, outcomes)
        if output_dir:
            run.remove_unfinished_shards()
            writing.write_shards(corpus, gone, output_dir)
        elif targets.output and kind:
            writing.write_file(corpus, gone, kind, targets.output)
        elif targets.output:
            writing.write_new_folder(corpus, gone, targets.output)
        if targets.clusters:
            _write_clusters(corpus, outcomes, gone, settings.threshold, targets.clusters)
        lines = _describe(corpus, is_duplicate, gone)
        if targets.report:
            verdicts = dedupe_report.Verdicts(corpus, outcomes, gone, settings, store)
            dedupe_report.write(verdicts, lines, targets.report, report_pairs)
        return Summary(lines, corpus.is_whole)


def _check(job: CorpusJob, targets: Targets) -> None:
    output_dir, *files = targets
    if output_dir and targets.output:
        raise InvalidInput("Give --output-dir, for each shard under its own name, or --output, not both.")
    if output_dir and any(given.is_folder and given.place.holds(output_dir) for given in job.inputs):
        raise InvalidInput(f"{output_dir} is also an input, or in one: choose a folder outside it.")
    if targets.clusters:
        outputs.check_table(targets.clusters)
    if targets.report:
        reports.check(targets.report, job.inputs)
    outputs.check_apart(files, job.inputs)
    outputs.check_parents(files, output_dir)


def _fates(corpus: Corpus, outcomes: list[Place]) -> tuple[Flags, Flags]:
    """Return which records repeat a kept page, and which are left out."""
    is_duplicate = np.zeros(corpus.records, np.bool_)
    for number, outcome in read_outcomes(outcomes):
        is_duplicate[number] = outcome.is_repeated
    gone = removable(corpus.runs(lambda part: part.links), is_duplicate)
    for base, parts in zip(corpus.bases, corpus.parts_of, strict=True):
        gone[[base + index for part in parts for index in part.bad_lines]] = True
    return is_duplicate, gone


def _write_clusters(
    corpus: Corpus, outcomes: list[Place], gone: Flags, threshold: float, place: Place
) -> None:
    with progress.stage("listing") as show, outputs.table(place, ["id", "cluster", "similarity"]) as add_row:
        for shard in progress.each(range(len(corpus.shards)), show):
            found = (
                read_outcomes(outcomes, corpus.numbers(shard)) if corpus.parts_of[shard][0].records else ()
            )
            copies = {n: (o.kept_id, figure(o.similarity, threshold)) for n, o in found if gone[n]}
            for number, page in corpus.pages(shard):
                add_row(page.id, *copies.get(number, (page.id, "")))


def _describe(corpus: Corpus, is_duplicate: Flags, gone: Flags) -> list[str]:
    dropped, duplicates = int(gone.sum()), int((gone & is_duplicate).sum())
    attendants = dropped - duplicates - corpus.bad_lines
    records = {"read": corpus.records, "dropped": dropped, "kept": corpus.records - dropped}
    pages = {"pages kept": corpus.compared - duplicates, "duplicates": duplicates}
    rare = {
        "kept without comparing": corpus.refused.total(),
        "other records or files kept": corpus.others.total() - attendants,
        "bad lines left out": corpus.bad_lines,
        "requests and metadata dropped with their pages": attendants,
        "duplicates kept because a record refers to them": int(is_duplicate.sum()) - duplicates,
        "damaged files": corpus.damaged,
    }
    return [*corpus.describe(records), progress.counts(pages | {name: n for name, n in rare.items() if n})]
