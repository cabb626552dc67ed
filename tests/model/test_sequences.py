"""Generated crawls, with crashes and races, on every store. `make test-model` runs many more."""

import os
import random
import sys

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.model import calls
from tests.model.crawl import At, Crawl
from tests.model.model import STATES

ROUNDS = int(os.environ.get("MODEL_ROUNDS", "1"))
SEED = int(os.environ.get("MODEL_SEED", "0"))
CRAWLS = {"memory": 25, "folder": 6, "redis": 10, "cluster": 3}
STEPS = 40

HOSTS = ["a.example", "b.example", "c.example"]
URLS = [f"https://{host}/{folder}/{page}" for host in HOSTS for folder in "xy" for page in range(4)]
PREFIXES = ["https://a.example/x", "https://b.example/", "https://c.example/y/1"]
PATTERNS = ["*/x/[01]", "https://?.example/y/*"]
# No sum of a few of them is a round time, so nothing happens at the very moment of a deadline.
WAITS = [seconds + 1 / 64 for seconds in (1, 3, 3, 8, 8, 20, 20, 70, 70, 300, 1000)]
HOST_VALUES = {
    "delay_seconds": [None, 0, 5, 5, 30],
    "max_claims": [None, 1, 2, 3],
    "budget": [None, 0, 1, 2, 4],
    "paused": [None, True, False, 10, 100],
    "revisit_seconds": [None, (10, 20), (5, 100)],
}
POINTS = {
    calls.Record: [
        "after bits.find_new",
        "after bits.reserve",
        "before bits.swap",
        "after receipts.keep",
        "before queue.admit",
        "after records.write",
        "before bits.insert",
        "after bits.insert",
    ],
    calls.Forget: ["before bits.remove", "after bits.remove"],
    calls.SetHost: ["before records.write", "after records.write"],
    calls.Drop: ["after records.get", "after records.write"],
}
STEP_POINTS = ["before queue.exchange", "before records.write", "after queue.exchange"]


class Chooser:
    """Picks calls that are likely to matter in the crawl's present state."""

    def __init__(self, crawl, seed, is_removable):
        self.crawl, self.random, self.is_removable = crawl, random.Random(seed), is_removable
        self.pick = self.random.choice

    def rarely(self, *values, usually=None):
        return self.pick(values) if self.random.random() < 0.25 else usually

    def some(self, values, most):
        return self.random.sample(values, min(self.random.randint(1, most), len(values)))

    def call(self, kinds):
        call = getattr(self, self.pick(kinds))()
        return self.claim() if getattr(call, "ids", None) == [] else call

    def ids(self):
        held = [x.claim for x in self.crawl.model.entries if x.claim in self.crawl.claim_ids]
        # Ids are random, so they are chosen by their places.
        return self.some(self.rarely(self.crawl.claim_ids, usually=held), 3)

    def payloads(self, ids):
        return self.rarely([self.pick([None, self.crawl.number()]) for _ in ids])

    def point(self, call):
        return At(
            self.pick([None, *POINTS.get(type(call), STEP_POINTS)]), self.pick([0, 0, 0, 1, 2, 3, 5, 8])
        )

    def record(self, urls=URLS, enqueue=None):
        enqueue, links = self.rarely(False, True, usually=True) if enqueue is None else enqueue, []
        for url in self.some(urls, 4):
            links.append(link := self.crawl.link(url))
            if enqueue:
                link.priority, link.force = self.pick([0, 0, 1, -1, 7]), self.rarely(True, usually=False)
                link.delay_seconds, link.group = self.rarely(5, 40, usually=0), self.rarely(None, "b.example")
        return calls.Record(links, enqueue, self.pick([None, f"request {self.crawl.number()}"]))

    def retried(self):
        records = self.crawl.records
        return self.crawl.retry_of(self.pick(records[-3:])) if records else self.record()

    def merged(self):
        urls, enqueue = self.some(URLS, 5), self.rarely(False, usually=True)
        records = [self.record(urls, enqueue), self.record(urls, enqueue)]
        return calls.Merged(records + self.pick([[], [self.claim()]]))

    def forget(self, urls=None):
        urls = self.some(urls or sorted(self.crawl.urls) or URLS, 3)
        return calls.Forget(urls) if self.is_removable else calls.Check(urls)

    def grow(self):
        return calls.Grow(f"filler {self.crawl.number()}")

    def maintain(self):
        return calls.Maintain()

    def claim(self):
        limit, lease_seconds = self.pick([1, 1, 2, 3, 20]), self.pick([2, 15, 60, 600])
        skipped = self.rarely(self.some(HOSTS, 2), usually=[])
        return calls.Claim(
            limit, lease_seconds, self.rarely(1, 2), skipped, self.rarely(self.ids(), usually=[])
        )

    def done(self):
        ids = self.ids()
        again = [{}, {}, {"again_seconds": self.pick([0, 10, 100])}, {"changed": self.pick([True, False])}]
        how = {
            "outcome": self.pick([None, "200", "304", "404"]),
            "attempted": self.rarely(True, False, usually=True),
        }
        return calls.Done(ids, **self.pick(again), **how, payloads=self.payloads(ids))

    def force(self):
        if not (waiting := [x for x in self.crawl.model.entries if x.state != "claimed"]):
            return self.claim()
        entry = self.pick(waiting)
        return calls.Force(entry.url, entry.host, entry.payload, self.pick([0, 9]), self.rarely(5, usually=0))

    def text(self):
        return self.rarely((None, self.pick(PATTERNS)), usually=(self.pick(PREFIXES), None))

    def release(self):
        return calls.Release(
            ids := self.ids(),
            delay_seconds=self.rarely(5, 50, usually=0),
            error=self.pick([None, "503", "timeout"]),
            attempted=self.rarely(False, usually=True),
            fail=self.rarely(True, usually=False),
            host_delay_seconds=self.rarely(5, 50, usually=0),
            payloads=self.payloads(ids),
            host_error=self.pick([True, False]),
            again_seconds=self.rarely(30),
        )

    def extend(self):
        return calls.Extend(self.ids(), self.pick([2, 15, 600]))

    def set_host(self):
        values = {which: self.pick(HOST_VALUES[which]) for which in self.some(list(HOST_VALUES), 2)}
        values = self.rarely(None, values | {"suggested": True}, usually=values)
        return calls.SetHost(self.pick(["*", *HOSTS]), values)

    def retry(self):
        return calls.Retry(
            self.rarely(*STATES),
            self.rarely(*HOSTS),
            *self.rarely(self.text(), usually=(None, None)),
            self.rarely(3),
        )

    def drop(self):
        where = self.pick([(self.pick(HOSTS), *self.rarely(self.text(), usually=())), (None, *self.text())])
        return calls.Drop(self.pick([None, *STATES]), *where, block=self.rarely(True, usually=False))

    def unblock(self):
        return calls.Unblock(self.rarely(*HOSTS), self.rarely(*PREFIXES))

    def rivals(self, call):
        """Return calls that contend with this one."""
        if isinstance(call, calls.Record):
            urls = [link.url for link in call.links]
            return self.pick(
                [
                    [self.record(urls)],
                    [self.grow(), self.record(urls)],
                    [self.record(urls), self.claim()],
                    [self.forget(urls)],
                ]
            )
        return self.pick([[self.claim()], [self.record(), self.done()], [self.release()], [self.set_host()]])


WORK = ["record"] * 4 + ["claim"] * 5 + ["done"] * 3 + ["release"] * 2 + ["extend", "retried"]
UPKEEP = ["set_host"] * 5 + ["forget", "forget", "maintain", "retry", "drop", "unblock"]
seeds = st.integers(0, 2**32)


class Crawling(RuleBasedStateMachine):
    def __init__(self, address):
        super().__init__()
        self.address, self.crawl = address, None

    @initialize(
        expire_after=st.sampled_from([None, 100, None]),
        removable=st.booleans(),
        max_attempts=st.integers(1, 4),
    )
    def start(self, **chosen):
        self.crawl, self.is_removable = Crawl(self.address, **chosen), chosen["removable"]
        self.steps = 0

    def choose(self, seed):
        """Crawl on for a while, since Hypothesis leaves some rules out of each run."""
        self.steps += 1
        chooser = Chooser(self.crawl, f"{self.steps} {seed}", self.is_removable)
        for _ in range(chooser.random.randint(0, 6)):
            self.do("call", chooser.call([*WORK, "merged", "merged", "set_host", "set_host"]))
            if seconds := chooser.rarely(*WAITS[:7]):
                self.do("wait", seconds)
        if chooser.pick([True, False]):
            self.do("swap_workers")
        return chooser

    def do(self, method, *arguments):
        note(f"{method}{arguments}")
        getattr(self.crawl, method)(*arguments)

    @rule(seed=seeds)
    def operate(self, seed):
        chooser = self.choose(seed)
        self.do("call", chooser.call([*UPKEEP, "grow", "force", "force", "force"]))

    @rule(seconds=st.sampled_from(WAITS))
    def wait(self, seconds):
        self.do("wait", seconds)

    @rule(seed=seeds, fault=st.sampled_from(["crash", "cut"]))
    def fail(self, seed, fault):
        chooser = self.choose(seed)
        call = chooser.call(WORK + ["record"] * 10 + UPKEEP)
        self.do(fault, call, chooser.point(call))
        if isinstance(call, calls.Record) and call.request and chooser.pick([True, False]):
            self.do("call", self.crawl.retry_of(call))

    @rule(seed=seeds)
    def overtake(self, seed):
        chooser = self.choose(seed)
        call = chooser.call(WORK + ["record"] * 8)
        self.do("overtake", call, chooser.point(call), chooser.rivals(call))

    @rule(seed=seeds, what=st.sampled_from(["audit", "audit", "snapshot", "restore"]))
    def look(self, seed, what):
        self.choose(seed)
        self.do(what)

    def teardown(self):
        if self.crawl:
            with self.crawl:
                if not sys.exception():
                    self.do("audit")
                    self.do("drain")


@pytest.mark.parametrize("kind", CRAWLS)
def test_a_store_does_what_the_model_does(kind, new_store):
    chosen = settings(
        max_examples=CRAWLS[kind] * ROUNDS,
        stateful_step_count=STEPS,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(seed(SEED)(lambda: Crawling(new_store(kind))), settings=chosen)
