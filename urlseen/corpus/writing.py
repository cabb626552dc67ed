"""The last stage: the shards again, without what was dropped."""

import os
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from urlseen.corpus import progress
from urlseen.corpus.formats.base import FileShard, Kept, Shard
from urlseen.corpus.places import Local, Place
from urlseen.corpus.reading import Corpus
from urlseen.corpus.references import Flags
from urlseen.corpus.work import TaskFolder, digest
from urlseen.files.compression import archiving, split_ending
from urlseen_bloom.errors import InvalidInput


class _Indices:
    """A set of a shard's records, at one bit each."""

    def __init__(self, flags: Flags) -> None:
        self.bits = np.packbits(flags, bitorder="little").tobytes()

    def __contains__(self, index: object) -> bool:
        assert isinstance(index, int)
        return index < 8 * len(self.bits) and bool(self.bits[index >> 3] >> (index & 7) & 1)


class _Copy(NamedTuple):
    shard: Shard
    dropped: _Indices

    def written(self, folder: Place) -> str:
        """Return what tells whether the shard in this folder is still what we wrote; "" if it is missing."""
        names = [name for index, name in enumerate(self.shard.outputs()) if self._has_file(index)]
        try:
            return digest([self.dropped.bits, [(folder / name).stamp() for name in names]])
        except FileNotFoundError:
            return ""

    def _has_file(self, index: int) -> bool:
        return isinstance(self.shard, FileShard) or index not in self.dropped


def write_shards(corpus: Corpus, gone: Flags, folder: Place) -> None:
    copies = _copies(corpus, gone)
    corpus.work.stage(
        "writing",
        [partial(_write, copy, folder) for copy in copies],
        str,
        depends_on=folder.resolved().path,
        still_holds=lambda index, written: written == copies[index].written(folder),
    )
    if isinstance(folder, Local) and not all(copy.written(folder) for copy in copies):
        raise InvalidInput(f"The workers have another {folder} than this machine: use a shared folder.")


def write_new_folder(corpus: Corpus, gone: Flags, folder: Place) -> None:
    """The folder appears whole, or not at all."""
    folder = folder.resolved()
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent.path) as scratch:
        partial = Local(scratch) / "kept"
        os.mkdir(partial.path, 0o700)
        with progress.stage("writing") as show:
            for done, (shard, dropped) in enumerate(copies := _copies(corpus, gone), 1):
                shard.write_into(partial, dropped)
                show(done / len(copies))
        os.replace(partial.path, folder.path)


def write_file(corpus: Corpus, gone: Flags, kind: type[FileShard], output: Place) -> None:
    kept = [Kept(*copy) for copy in _copies(corpus, gone) if isinstance(copy.shard, kind)]
    ending = split_ending(output.name)[1]
    with progress.stage("writing") as show, output.create_named() as file:
        with archiving(file, output.name, ending) as stream:
            kind.copy(progress.each(kept, show), stream, ending)
        for shard, _ in kept:
            shard.check_unchanged()


def _copies(corpus: Corpus, gone: Flags) -> Sequence[_Copy]:
    # A shard that is damaged from its start would come out as a file of no format.
    return [
        _Copy(shard, _Indices(gone[base : base + part.records]))
        for shard, base, (part, *_) in zip(corpus.shards, corpus.bases, corpus.parts_of, strict=True)
        if part.records or not part.damage
    ]


def _write(copy: _Copy, folder: Place, task_folder: TaskFolder) -> str:
    copy.shard.write_into(folder, copy.dropped)
    return copy.written(folder)
