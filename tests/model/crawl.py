"""Two workers on one store, whose every answer is held to the model."""

import asyncio
import contextlib
import itertools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import msgspec
from pytest import approx

from tests.model.calls import Check, Claim, Done, Link, Merged, Record, Retry, SetHost, judge_host
from tests.model.model import STATES, Model
from tests.model.points import HALFWAY, REPLYING, SENDING, Crash, Cut, Points
from urlseen import Filter, Unavailable
from urlseen.api import messages
from urlseen.core.dispatch.dispatcher import Dispatcher
from urlseen.core.transfer import frames, snapshots
from urlseen.stores import locate

NAME = "default"
# So small that a few URLs make it grow, and so exact that no answer is a false positive.
SETTINGS = {"capacity": 4, "error_rate": 1e-12}


class Doubts(NamedTuple):
    """What widens the answers that a call may give."""

    shards_fail_apart: bool = False
    lagging: bool = False
    """On Redis, entries of a call that was cut short wait in the inbox until somebody looks."""
    raced: bool = False
    grew: bool = False
    repeated: bool = False


@dataclass
class At:
    """The point that comes so many after the first of a name, or after the start."""

    name: str | None = None
    later: int = 0
    once_a_trip: bool = False
    """Count only points that follow some work: between the others nothing can have changed."""
    reached: str | None = None

    def __post_init__(self):
        self._left, self._last, self.follows_a_step = None, None, False

    def _is_idle(self, point):
        last, self._last = self._last, point
        return not (point in (HALFWAY, REPLYING) or point == (last or "").replace("before ", "after "))

    def is_past(self, point):
        self.follows_a_step |= not self.reached and point in (REPLYING, "after records.write")
        if self._left is None and self.name in (None, point):
            self._left = self.later + 1
        if self._left is not None and not (self.once_a_trip and self._is_idle(point)):
            self._left -= 1
        return self._left is not None and self._left <= 0


class Worker:
    """Stands for one process."""

    def __init__(self, store, settings):
        with mock.patch("urlseen.api.filter.locate", return_value=(store, NAME)):
            self.filter = Filter(**settings)
        self.store, self.engine = store, self.filter._engine
        self.queue, self.hosts = self.filter.queue, self.filter.hosts

    def serve(self, requests):
        """Return the answers to callers' exchanges that reach a server in one turn of its loop."""

        async def together():
            dispatcher = Dispatcher(self.filter._local.catalog)
            return await asyncio.gather(*(dispatcher.exchange(*request) for request in requests))

        return asyncio.run(together())

    def is_locked_out(self):
        lock = self.engine.seen.bits.lock
        with ThreadPoolExecutor(1) as other:  # The lock lets in the thread that holds it.
            return not other.submit(lambda: lock.acquire(blocking=False) and not lock.release()).result()


class Crawl(contextlib.ExitStack):
    def __init__(self, address, **settings):
        super().__init__()
        self.points = self.enter_context(Points())
        self.model = Model(self.points.now, **settings)
        self.urls, self.claim_ids, self.records = set(), [], []
        self._numbers = itertools.count(1)
        self._doubts = Doubts(shards_fail_apart="cluster" in address.partition(":")[0])
        self._is_memory = address == "memory"
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._saved, self._has_unseen_lapses = None, False
        stores = [locate(address)[0] for _ in range(1 if self._is_memory else 2)]
        for store in stores:
            self.callback(store.close)
        self.workers = [Worker(store, SETTINGS | settings) for store in (stores[0], stores[-1])]
        self.callback(stores[0].delete, NAME)
        self.callback(lambda: [worker.engine.data.close() for worker in self.workers])

    def number(self):
        return next(self._numbers)

    def link(self, url, **fields):
        self.urls.add(url)
        return Link(url, self.number(), **fields)

    def retry_of(self, record):
        return replace(record, links=[replace(link, payload=self.number()) for link in record.links])

    def swap_workers(self):
        self.workers.reverse()

    def wait(self, seconds):
        self._catch_up()
        self.points.now += seconds
        self._has_unseen_lapses |= any(x.due <= self.points.now for x in self.model.selected("claimed"))
        self.model.advance(self.points.now)

    def call(self, call, **doubts):
        self._prepare(call)
        answer = self._run(call, self.workers[0])
        call.judge(self.model, answer, self._doubts._replace(**doubts))
        self._settle_spares()
        return answer

    # Faults

    def crash(self, call, at):
        """Kill the worker at a point of a call, and start it again."""

        def die(point):
            if at.is_past(point):
                at.reached = at.reached or point
                raise Crash

        self._break(call, die, Crash)
        self._restart(0)

    def cut(self, call, at):
        """Break the connection on the first trip to Redis from a point on."""

        def cut(point):
            if at.is_past(point) and point in (SENDING, HALFWAY, REPLYING) and not at.reached:
                at.reached = point
                raise Cut

        self._break(call, cut, Unavailable)

    def _break(self, call, listener, error):
        self._catch_up()
        self._prepare(call)
        try:
            with self.points.listening(listener):
                answer = self._run(call, self.workers[0])
        except error:
            self._go_on_after(call)
        else:
            self._lag()
            call.judge(self.model, answer, self._doubts._replace(raced=True))
        self._settle_spares()

    def _go_on_after(self, call):
        other = self.workers[1]
        if isinstance(call, Record):
            urls = [link.url for link in call.links]
            seen = Check(urls).run(other)
            call.cut_short(self.model, dict(zip(urls, seen, strict=True)))
            Check(urls).judge(self.model, seen, self._doubts)
            self._lag()
        elif isinstance(call, Claim):
            if call.done:  # An empty one could compare the queue before the model knows of unheard claims.
                self.call(Done(call.done), repeated=True)
            known = {x.payload for x in self.model.selected("claimed")}
            unheard = [
                messages.Claim("unheard", x.url, x.payload, x.attempts, x.priority, x.visit, x.host)
                for x in other.queue.entries(state="claimed")
                if x.payload not in known
            ]
            if unheard:
                call.follow(self.model, unheard, may_fall_short=True)
        else:
            self.call(call, repeated=True)

    @contextlib.contextmanager
    def meanwhile(self, at, action):
        """Run `action` as soon after a point as the lock allows the other worker in, or else at the end."""

        def pause(point):
            if at.is_past(point) and not at.reached and not self.workers[1].is_locked_out():
                at.reached = point
                action()

        with self.points.listening(pause):
            yield
        if not at.reached:
            action()

    def overtake(self, call, at, rivals):
        """Let the other worker make calls in the middle of one.

        The answers must be those of some order in which each part of the call comes before or after them.
        """
        self._prepare(call, *rivals)
        slow, fast = self.workers
        layers, overtaking = self._layers(), []

        with self.meanwhile(at, lambda: overtaking.extend((x, self._run(x, fast)) for x in rivals)):
            parts = call.parts(self._run(call, slow))
        doubts = self._doubts._replace(raced=True, grew=self._layers() != layers)
        failures, listed = [], list(fast.queue.entries())
        check = Check(sorted(self.urls))
        afterwards = [(check, check.run(fast))]
        for order in _orders(parts, overtaking, at):
            model = self.model.copy()
            try:
                for part, answer in order + afterwards:
                    part.judge(model, answer, doubts)
                self._compare(model, listed)
            except AssertionError as failure:
                failures.append(failure)
            else:
                self.model = model
                return
        raise ExceptionGroup(f"no order explains {parts} and {overtaking}, at {at}", failures)

    # Snapshots

    def snapshot(self):
        self._catch_up(always=self._has_unseen_lapses, if_lagging=False)
        snapshots.save(self.workers[0].engine.data, self._folder / "saved")
        self._saved = self.model.copy()

    def restore(self):
        if self._saved:
            frames.write(snapshots.load(self._folder / "saved"), self.workers[0].store, NAME, replace=True)
            self._restart(0)
            self._restart(1)
            self.model = self._saved.copy()
            self.model.restore(self.points.now)

    # Looking

    def audit(self):
        """Compare all that can be seen of the filter with the model."""
        worker, model = self.workers[0], self.model
        self._catch_up(always=True)
        self.call(Check(sorted(self.urls)))
        queue, counts = worker.engine.stats().queue, model.counts()
        assert {x: getattr(queue, x) for x in STATES} == {x: counts[x] for x in STATES}
        state = STATES[self.number() % len(STATES)]
        selected = sorted(x.payload for x in worker.queue.entries(state=state))
        assert selected == sorted(x.payload for x in model.selected(state)), state
        assert queue.done == sum(host.done for host in model.hosts.values())
        assert queue.oldest_seconds == approx(model.oldest_seconds(), abs=1e-3)
        listed = {host.host: host for host in worker.hosts.list()}
        assert listed.keys() >= {x.host for x in model.entries}
        for name in sorted({"*", *listed, *model.hosts}):
            judge_host(model, listed.get(name) or worker.hosts.get(name))
        assert {(x.host, x.prefix, x.pattern) for x in worker.queue.blocks()} == model.blocks
        for state in {host.state for host in listed.values()}:
            assert [x.host for x in worker.hosts.list(state=state)] == [
                x for x in listed if listed[x].state == state
            ]
        visits = worker.filter.log(limit=1000).visits
        assert sorted((x.url, x.host, x.outcome, x.attempts, x.visit) for x in visits) == sorted(model.log)
        for url, found in zip(sorted(self.urls), worker.queue.find(sorted(self.urls)), strict=True):
            assert (found and found.payload) in ([x.payload for x in model.entries if x.url == url] or [None])

    def drain(self):
        """Lift every rule and finish the crawl: each entry must be delivered, and the job must end."""
        for name in sorted(self.model.hosts):
            self.call(SetHost(name))
        self.wait(max(self.model.deadlines(), default=self.model.now) - self.model.now + 1)
        self.call(Retry())
        self.call(Retry("scheduled"))
        done = []
        while (look := self.call(Claim(done=done))[1]).unfinished:
            done = [claim.id for claim in look.claims]
            assert done
        assert not self.model.entries
        self.audit()

    def _compare(self, model, listed):
        while model.spares:
            spare = model.spares.pop()
            if any(x.payload == spare.payload for x in listed):
                model.entries.append(spare)
        assert sorted(x.payload for x in listed) == sorted(x.payload for x in model.entries)
        entries = {x.payload: x for x in model.entries}
        for shown in listed:
            x = entries[shown.payload]
            expected = (x.url, x.host, model.state_of(x), x.attempts, x.priority, x.payload, x.error, x.visit)
            assert msgspec.structs.astuple(shown)[: len(expected)] == expected
            assert (shown.interval_seconds or 0, shown.misses) == (approx(x.interval), x.misses), shown
            assert (shown.due_seconds or 0) == approx(max(x.due - model.now, 0), abs=1e-3), shown

    def _prepare(self, *calls):
        """Look at the queue only if the answers depend on it, since a look also does the store's chores.

        Until a store has seen that a lease ran out, it may treat a late worker as a punctual one.
        """
        for call in (each for x in calls for each in (x.calls if isinstance(x, Merged) else [x])):
            if not isinstance(call, Record | Check) and (not isinstance(call, Claim) or call.done):
                self._catch_up(always=self._has_unseen_lapses, if_lagging=not isinstance(call, Claim | Done))

    def _catch_up(self, always=False, if_lagging=True):
        if always or (if_lagging and self._doubts.lagging):
            self._compare(self.model, list(self.workers[1].queue.entries()))
            self.model.catch_up()  # The look's chores may have set the bits of a dead enqueue's entries.
            self._has_unseen_lapses = False
            self._doubts = self._doubts._replace(lagging=False)

    def _settle_spares(self):
        if self.model.spares:
            self._catch_up(always=True)

    def _lag(self):
        self._doubts = self._doubts._replace(lagging=bool(self.workers[1].engine.data.inbox))

    def _layers(self):
        return self.workers[1].engine.seen.state()[0].next_layer_id

    def _run(self, call, worker):
        if isinstance(call, Record) and call.request:
            self.records.append(call)
        answer = call.run(worker)
        for each, its in (
            zip(call.calls, answer, strict=True) if isinstance(call, Merged) else [(call, answer)]
        ):
            if isinstance(each, Claim):
                self.claim_ids += [claim.id for claim in its[1].claims]
        return answer

    def _restart(self, which):
        worker = self.workers[which]
        if not self._is_memory:  # There a crash stands for an exception, such as Ctrl-C.
            worker.engine.data.close()
        self.workers[which] = Worker(worker.store, {})


def _orders(parts, overtaking, at):
    """Yield the likeliest first: two orders may give the same answers, and differ in a slot's rest."""
    choices = (True,) if not at.reached else (True, False) if at.follows_a_step else (False, True)
    for is_early in itertools.product(choices, repeat=len(parts)):
        early = list(itertools.compress(parts, is_early))
        yield early + overtaking + [x for x, flag in zip(parts, is_early, strict=True) if not flag]
