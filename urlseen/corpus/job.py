"""A run over a corpus: its workers and its work folder, from their start to their clean-up."""

import contextlib
import importlib.metadata
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from urlseen import interrupts
from urlseen.api.matches import Page
from urlseen.corpus import progress
from urlseen.corpus.formats.base import Shard
from urlseen.corpus.inputs import WORK_ENDING, Input, list_shards
from urlseen.corpus.places import Local, Place, remove_unfinished
from urlseen.corpus.reading import Corpus, Sketched
from urlseen.corpus.runners import Here, Processes, Runner
from urlseen.corpus.work import Work
from urlseen.pages.documents import Fields
from urlseen_bloom.errors import InvalidInput

# Less than this is read sooner than workers start.
_MIN_BYTES_FOR_WORKERS = 1024 * 1024

ListShards = Callable[[Sequence[Input], Fields, Place], list[Shard]]


@dataclass(frozen=True)
class CorpusJob:
    """What the commands over a corpus have in common."""

    inputs: Sequence[Input]
    fields: Fields
    work_dir: Place | None
    workers: int | None
    ray: str | None


class Run:
    """Finished work stays after a stop if it is in a folder that the user named, and always after a kill."""

    def __init__(self, job: CorpusJob, output_dir: Place | None, outputs: Sequence[Place | None]) -> None:
        self._job, self._output_dir = job, output_dir
        self._beside = next((p for p in outputs if isinstance(p, Local) and not p.is_stream()), None)
        self._stack, self._workers = contextlib.ExitStack(), contextlib.ExitStack()
        self._work: Work | None = None
        self._made: list[Place] = []
        self.shards: list[Shard] = []

    @contextlib.contextmanager
    def started(self, list_shards: ListShards = list_shards) -> Iterator["Run"]:
        job, failure = self._job, None
        if job.work_dir and any(given.is_folder and given.place.holds(job.work_dir) for given in job.inputs):
            raise InvalidInput(f"{job.work_dir} is in an input folder: choose a work folder outside it.")
        with self._stack:
            root = self._claim_root()
            try:
                self.shards = list_shards(job.inputs, job.fields, root / "urlseen-streams")
                yield self
            except BaseException as error:
                failure = error
                raise
            finally:
                with interrupts.deferred():
                    self._workers.close()
                    self._clean_up(failure)

    def read(self, command: str, settings: object, sketch: Callable[[Page], Sketched]) -> Corpus:
        """Start the workers, and run the first stage. `settings` is all else that decides the results."""
        shards = [shard.identity() for shard in self.shards]
        identity = importlib.metadata.version("urlseen"), settings, self._job.fields, shards
        self._work = Work(self._root, command, identity, self._start_workers())
        return Corpus(self._work, self.shards, self._job.fields, sketch)

    def _claim_root(self) -> Place:
        if self._job.work_dir:
            root = self._job.work_dir
        elif self._output_dir:
            root = self._output_dir / WORK_ENDING
        elif self._beside:
            root = self._beside.parent / f".{self._beside.name}{WORK_ENDING}"
        else:
            root = Local(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="urlseen-")))
        self._root = root
        for folder in filter(None, dict.fromkeys([self._output_dir, root])):
            if isinstance(folder, Local) and not folder.is_folder():
                self._made.append(folder)
            self._stack.enter_context(folder.locked())
        return root

    def _start_workers(self) -> Runner:
        if self._job.ray:
            from urlseen.corpus.on_ray import cluster

            return self._workers.enter_context(cluster(self._job.ray, self._job.workers))
        is_small = sum(shard.stamp.size for shard in self.shards) < _MIN_BYTES_FOR_WORKERS
        width = self._job.workers or (1 if is_small else _cores())
        return Here() if width == 1 else self._workers.enter_context(contextlib.closing(Processes(width)))

    def _clean_up(self, failure: BaseException | None) -> None:
        work, is_named = self._work, self._job.work_dir or self._output_dir
        if any(given.is_stream for given in self._job.inputs):
            (self._root / "urlseen-streams").remove()
        if work and failure and is_named and not isinstance(failure, InvalidInput):
            progress.say(f"The finished work stays in {self._root}: the same command goes on from there.")
        elif not self._job.work_dir and (work or not is_named):
            self._root.remove()
        if work and failure:
            for name in work.folder.names() if isinstance(work.folder, Local) else ():
                remove_unfinished(work.folder / name)
            self.remove_unfinished_shards()
        for folder in reversed(self._made if failure else ()):
            with contextlib.suppress(OSError):
                os.rmdir(folder.path)

    def remove_unfinished_shards(self) -> None:
        if self._output_dir:
            names: dict[Place, set[str]] = {}
            for place in (self._output_dir / name for shard in self.shards for name in shard.outputs()):
                names.setdefault(place.parent, set()).add(place.name)
            for folder, some in names.items():
                remove_unfinished(folder, some)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
