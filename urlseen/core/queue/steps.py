"""Beginning steps, writing them, and repeating what a store refuses."""

import contextlib
import functools
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec import msgpack

from urlseen.api.messages import Unavailable
from urlseen.core.settings import Settings
from urlseen.frontier import keys
from urlseen.frontier.blocks import BlockList
from urlseen.frontier.entries import SLICE, SLICE_BYTES, key_of
from urlseen.frontier.known_hosts import KnownHosts
from urlseen.frontier.open_host import Moment
from urlseen.frontier.policy import Groups, Lists, Policy
from urlseen.frontier.step import Step
from urlseen.frontier.storage import VERSION_BYTES, Change, Purpose, Reading, Span
from urlseen.stores.base import FilterData
from urlseen.urls.batch import Batch

Item = TypeVar("Item")

_PATIENCE_SECONDS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.0002, 0.02
_LISTS_KEY = keys.key(keys.LISTS, keys.POLICY)


class Rulebook:
    """The lists of a policy, made ready for use."""

    def __init__(self, stamp: bytes, lists: Lists, settings: Settings) -> None:
        self.stamp, self.lists, self._settings = stamp, lists, settings
        self.groups = Groups(lists.groups, settings.group_by == "domain")

    @functools.cached_property
    def blocks(self) -> BlockList:
        return BlockList(self.lists.blocks, self._settings.url_rules())


class OpenStep(Step):
    first: Reading
    last: Reading
    """The look that came with its write, if it has written."""


class Queue:
    """What the other modules of this package work on. It holds nothing that a store lacks."""

    def __init__(self, data: FilterData) -> None:
        self.data, self.records, self.inbox = data, data.records, data.inbox
        self.settings = Settings.stored_in(data.seen.bits.load())
        self.known, self.stamp = KnownHosts(), 0
        self.refused_at = self.paced_at = self.last_now = -float("inf")
        self.visits_untidied = 0
        self._policy: tuple[bytes | None, Policy] = (None, Policy())
        self._rulebook = Rulebook(b"", Lists(), self.settings)

    @property
    def log_bytes(self) -> int:
        wanted: int | None = self.data.seen.bits.load().labels.get("log_bytes")
        return self.data.usual_log_bytes if wanted is None else wanted

    def moment(self, reading: Reading | None = None) -> Moment:
        now, stamp, stored, _, survey = reading or self.records.look()
        self.last_now, (known, policy) = now, self._policy
        if stored != known:
            self._policy = (stored, policy := _policy_in(stored))
        groups = self._rulebook_of(policy).groups
        max_attempts = self.data.seen.bits.load().labels["max_attempts"]
        stamp = max(stamp, self.stamp, survey.stamp if survey else 0)
        return Moment(now, stamp, policy, groups, max_attempts, self.log_bytes > 0)

    def own_keys(self, urls: Sequence[str]) -> list[bytes | None]:
        """Return the key that each URL's entry has unless it was given another. An invalid URL has none."""
        batch = Batch(self.settings.hash, self.settings.url_rules(), urls, None)
        return batch.in_order([key_of(batch.digests, index) for index in range(batch.valid_count)])

    def rulebook(self) -> Rulebook:
        return self._rulebook_of(self.moment().policy)

    @contextlib.contextmanager
    def step(self, names: Iterable[str] = (), spans: Sequence[Span] | None = None) -> Iterator[OpenStep]:
        """The hosts that are named, and a survey of the spans, come with the step's first read."""
        with self.records.stepping():
            names = list(dict.fromkeys(names))
            wanted = self.known.keys_to_read(names)
            reading = self.records.look(wanted, spans)
            step = OpenStep(self.records, self.known, self.moment(reading))
            step.first = step.last = reading
            step.open_as_read(names, wanted, reading.values)
            yield step

    def write(self, step: OpenStep, purpose: Purpose, spans: Sequence[Span] | None = None) -> set[str]:
        """Return the hosts that another step has changed meanwhile. Their changes are not written."""
        refused: set[str] = set()
        if changes := step.changes():
            self.stamp = step.moment.stamp
            self.visits_untidied += sum([len(change.visits) for change in changes])
            refused, step.last = self.records.write(changes, self.stamp, purpose, spans)
        if refused:
            self.refused_at = time.monotonic()
        self.known.keep([host for name, host in step.hosts.items() if name not in refused], step.version)
        return refused

    def apply(self, work: Callable[[Step], object], purpose: Purpose) -> None:
        """Repeat work, which must be safe to repeat, until all of it is written."""
        for _ in tries():
            with self.step() as step:
                work(step)
                if not self.write(step, purpose):
                    return

    def change_policy(self, edit: Callable[[Policy, Moment], object], purpose: Purpose = "instruct") -> None:
        self.apply(lambda step: self._rewrite_policy(step, edit), purpose)

    def change_lists(self, edit: Callable[[Lists, Policy, Moment], object]) -> None:
        def work(step: Step) -> None:
            lists = Lists()

            def both(policy: Policy, moment: Moment) -> None:
                nonlocal lists
                lists, policy.lists = self._read_lists(), step.version
                edit(lists, policy, moment)

            change = self._rewrite_policy(step, both)
            change.values[_LISTS_KEY] = msgpack.encode(lists)

        self.apply(work, "instruct")

    def _rewrite_policy(self, step: Step, edit: Callable[[Policy, Moment], object]) -> Change:
        [stored] = self.records.get([keys.key(keys.RECORD, keys.POLICY)])
        edit(policy := _policy_in(stored), step.moment)
        return step.rewrite(keys.POLICY, stored, policy)

    def _rulebook_of(self, policy: Policy) -> Rulebook:
        if (rulebook := self._rulebook).stamp != policy.lists:
            rulebook = self._rulebook = Rulebook(policy.lists, self._read_lists(), self.settings)
        return rulebook

    def _read_lists(self) -> Lists:
        [stored] = self.records.get([_LISTS_KEY])
        return msgpack.decode(stored, type=Lists) if stored else Lists()


def tries() -> Iterator[None]:
    """Yield until the caller has got through. The pauses are random, so that rivals fall out of step."""
    yield
    deadline, pause = time.monotonic() + _PATIENCE_SECONDS, _FIRST_PAUSE
    while time.monotonic() < deadline:
        yield
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, _LONGEST_PAUSE)
    raise Unavailable("too many servers are changing the same host at once; try again", "busy")


def slices(items: Sequence[Item], size_of: Callable[[Item], int]) -> Iterator[Sequence[Item]]:
    """Yield as many items at a time as one step may take on, by count and by bytes."""
    start = size = 0
    for index, item in enumerate(items):
        if index - start >= SLICE or size >= SLICE_BYTES:
            yield items[start:index]
            start, size = index, 0
        size += size_of(item)
    if items:
        yield items[start:]


def _policy_in(stored: bytes | None) -> Policy:
    return msgpack.decode(stored[VERSION_BYTES:], type=Policy) if stored else Policy()
