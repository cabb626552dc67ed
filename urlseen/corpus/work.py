"""The work folder: what each finished task left, so that a run can go on where another stopped."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from urlseen.corpus import progress
from urlseen.corpus.places import Place, remote_errors
from urlseen.corpus.runners import Here, Runner
from urlseen.corpus.runs import Item, Keys, write_items
from urlseen_bloom.errors import DataLost, InvalidInput

# Changes with any work file, and with how work is divided into tasks. Work of another version is done again.
WORK_VERSION = 3
# What a task collects before it writes a run.
PIECE_BYTES = 16 * 1024 * 1024
_ITEM_OVERHEAD_BYTES = 100

Result = TypeVar("Result")


class Pieces:
    """The runs of one kind that one task writes. Their names are the same each time that it is run."""

    def __init__(self, folder: Place, kind: str, task: int) -> None:
        self._folder, self._prefix = folder, f"{kind}/{task}."
        self._names: list[str] = []
        self._items: list[Item] = []
        self._size = 0
        # Of each run of items.
        self.key_ranges: list[Keys] = []

    def next(self) -> Place:
        self._names.append(f"{self._prefix}{len(self._names)}")
        return self._folder / self._names[-1]

    def add(self, key: int, value: bytes) -> None:
        self._items.append((key, value))
        self._size += len(value) + _ITEM_OVERHEAD_BYTES
        if self._size >= PIECE_BYTES:
            self.finish()

    def finish(self) -> list[str]:
        """Write what was added, and return the names of all runs."""
        if self._items:
            write_items(self.next(), self._items)
            self.key_ranges.append((min(self._items)[0], max(self._items)[0]))
            self._items, self._size = [], 0
        return self._names


class TaskFolder(NamedTuple):
    """A task's part of the work folder."""

    folder: Place
    task: int

    def pieces(self, kind: str) -> Pieces:
        return Pieces(self.folder, kind, self.task)


class Work:
    def __init__(self, root: Place, command: str, identity: object, runner: Runner) -> None:
        """Open the work for this `identity`: all that decides the result. Remove any for another."""
        name = f"{command}-{digest([WORK_VERSION, identity])}"
        for other in root.names() - {name}:
            if re.fullmatch(rf"{command}-[0-9a-f]{{32}}", other):
                progress.say("The inputs or settings have changed since the last run: starting over.")
                (root / other).remove()
        self.folder, self._runner = root / name, runner
        if "width" not in self.folder.names():
            (self.folder / "width").write(b"%d" % runner.width)
        # Tasks are cut as the first run cut them, however many workers there are now.
        self.width = _decoded(self.folder / "width", msgspec.json.Decoder(int).decode)

    def places(self, names: Sequence[str]) -> list[Place]:
        return [self.folder / name for name in names]

    def stage(
        self,
        title: str,
        tasks: Sequence[Callable[[TaskFolder], Result]],
        kind: type[Result],
        *,
        here: bool = False,
        depends_on: object = None,
        still_holds: Callable[[int, Result], bool] = lambda index, result: True,
    ) -> list[Result]:
        """Return the results of these tasks, and run those that have none yet.

        `depends_on` is whatever decides those results beside the identity of the work.
        """
        done = self.folder / f"{title}-{digest(depends_on)[:16]}.done"
        decode = msgspec.msgpack.Decoder(kind).decode
        names = done.names()
        stored = {n: _decoded(done / str(n), decode) for n in range(len(tasks)) if str(n) in names}
        results = {index: result for index, result in stored.items() if still_holds(index, result)}
        left = [index for index in range(len(tasks)) if index not in results]
        calls = [partial(_perform, tasks[index], TaskFolder(self.folder, index), done) for index in left]
        note = f" ({len(results):,} of {len(tasks):,} tasks were done before)" if results else ""
        running: dict[int, float] = {}
        with progress.stage(title, note) as show:

            def advance(call: int, share: float) -> None:
                running[call] = share
                show((len(results) + sum(running.values())) / len(tasks))

            for call, packed in (Here() if here else self._runner).run(calls, advance):
                results[left[call]] = decode(packed)
                advance(call, 0)
                del running[call]
        return [results[index] for index in range(len(tasks))]

    def discard(self, *kinds: str) -> None:
        """Remove runs that only finished stages read."""
        for kind in kinds:
            (self.folder / kind).remove()


def digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=16).hexdigest()


def _perform(task: Callable[[TaskFolder], object], task_folder: TaskFolder, done: Place) -> bytes:
    with remote_errors():
        if "width" not in task_folder.folder.names():
            raise InvalidInput(
                f"A worker cannot see {task_folder.folder.parent}: use a shared folder, or s3://."
            )
        packed = msgspec.msgpack.encode(task(task_folder))
        (done / str(task_folder.task)).write(packed)
    return packed


def _decoded(place: Place, decode: Callable[[bytes], Any]) -> Any:
    try:
        return decode(place.read())
    except msgspec.DecodeError:
        raise DataLost(f"The work file {place} is damaged: delete the work folder, and run again.") from None
