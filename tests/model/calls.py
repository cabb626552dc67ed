"""The calls that a test can make. `run` makes one, and `judge` holds its answer to the model."""

import math
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

import msgspec
from pytest import approx

from tests.model.model import RECEIPT_SECONDS, STATES, Entry
from urlseen.api.messages import Claims, ToClaim, ToExchange, ToFinish, ToRecord
from urlseen.core.dispatch.calls import LaneCall, apply
from urlseen.core.dispatch.dispatcher import Caller
from urlseen.stores.receipts import Receipt


class Call:
    def parts(self, answer):
        """Return the pieces that each take effect at one moment, with their answers."""
        return [(self, answer)]


@dataclass
class Link:
    url: str
    payload: int
    priority: int = 0
    force: bool = False
    delay_seconds: float = 0
    group: str | None = None

    @property
    def hosts(self):
        return self.group or urlsplit(self.url).hostname, urlsplit(self.url).hostname


@dataclass
class Record(Call):
    """`/seen`. The links of a retry have fresh payloads, which shows whose entries were stored."""

    links: list
    enqueue: bool = True
    request: str | None = None

    def run(self, worker):
        recording = worker.engine.recording_of(self.message(), self.receipt())
        return recording.answers(worker.engine.record([recording])[0])

    def receipt(self):
        return self.request and Receipt.of(self.request, b"")

    def as_exchange(self):
        return Caller("default", receipt=self.receipt()), ToExchange(self.message())

    def from_exchange(self, answer):
        return msgspec.json.decode(msgspec.json.encode(answer.enqueue.seen))

    def message(self):
        message = ToRecord(urls=[link.url for link in self.links], enqueue=self.enqueue)
        if self.enqueue:
            message.payloads = [msgspec.Raw(b"%d" % link.payload) for link in self.links]
            message.priority = [link.priority for link in self.links]
            message.force = [link.force for link in self.links]
            message.delay_seconds = [link.delay_seconds for link in self.links]
            message.hosts = [link.group for link in self.links]
        return message

    def parts(self, answer):
        return [
            (Record([link], self.enqueue, self.request), [is_seen])
            for link, is_seen in zip(self.links, answer, strict=True)
        ]

    def judge(self, model, answer, doubts):
        model.catch_up()
        for link, is_seen in zip(self.links, answer, strict=True):
            assert (is_seen is None) == self.is_blocked(model, link), link
            if is_seen is None:
                continue
            if doubts.raced:  # A loser has written its receipt by the time that it loses.
                model.urls.may_have_told(link.url, model.now, self.request)
            is_new = model.urls.record(link.url, is_seen, model.now, self.request)
            if self.enqueue:
                self._queue(model, link, is_new, doubts)

    def _queue(self, model, link, is_new, doubts):
        forcing = (self.request, link.url)
        is_forced = link.force and not model.forced.surely(forcing, model.now)
        if (is_new or is_forced) and not self._may_be_queued(model, link):
            model.entries.append(self.entry(model, link))
        elif is_forced or is_new is not False or doubts.grew:
            model.spares.append(self.entry(model, link))
        if is_forced and self.request:
            is_first = not model.forced.perhaps(forcing, model.now) and not doubts.shards_fail_apart
            model.forced.note(forcing, model.now + RECEIPT_SECONDS if is_first else 0, math.inf)

    def _may_be_queued(self, model, link):
        """Say whether an earlier try may have forced it."""
        return link.force and model.forced.perhaps((self.request, link.url), model.now)

    def cut_short(self, model, seen_after):
        """Take note of a call that gave no answer. Whatever it made seen has its receipt and its entry."""
        urls, now = model.urls, model.now
        model.catch_up()
        for link in self.links:
            if self.is_blocked(model, link):
                continue
            was_new, may_be_new = not urls.seen.perhaps(link.url, now), not urls.seen.surely(link.url, now)
            is_new = was_new and seen_after[link.url]
            if is_new:
                urls.record(link.url, False, now, self.request)
            elif may_be_new:
                urls.may_have_recorded(link.url, now, self.request)
            if self.enqueue and is_new and not self._may_be_queued(model, link):
                model.entries.append(self.entry(model, link))
            elif self.enqueue and (may_be_new or link.force):
                model.spares.append(self.entry(model, link))
            if self.enqueue and may_be_new:
                model.half_recorded.add(link.url)
            if link.force and self.request:
                model.forced.note((self.request, link.url), perhaps_until=math.inf)

    def is_blocked(self, model, link):
        return self.enqueue and model.is_blocked(link.url, *link.hosts)

    def entry(self, model, link):
        due = model.now + link.delay_seconds
        return Entry(link.url, link.hosts[0], link.payload, link.priority, due, since=due)


@dataclass
class Merged(Call):
    """Calls that go through a server's lane together: records of one kind, and then a claim."""

    calls: list

    def run(self, worker):
        answers = worker.serve([call.as_exchange() for call in self.calls])
        return [call.from_exchange(answer) for call, answer in zip(self.calls, answers, strict=True)]

    def judge(self, model, answer, doubts):
        for call, each in zip(self.calls, answer, strict=True):
            call.judge(model, each, doubts)


@dataclass
class Check(Call):
    urls: list

    def run(self, worker):
        return [not new for new in worker.engine.check(worker.engine.batch(self.urls))]

    def parts(self, answer):
        return [(type(self)([url]), [each]) for url, each in zip(self.urls, answer, strict=True)]

    def judge(self, model, answer, doubts):
        for url, is_seen in zip(self.urls, answer, strict=True):
            model.urls.check(url, is_seen, model.now)


class Forget(Check):
    def run(self, worker):
        return list(map(bool, worker.engine.forget(worker.engine.batch(self.urls))))

    def judge(self, model, answer, doubts):
        model.catch_up()
        if not doubts.repeated:
            super().judge(model, answer, doubts)
        model.half_recorded.clear()  # Or it could undo this.
        for url in self.urls:
            model.urls.seen.end(url)


@dataclass
class Grow(Call):
    """Record other keys until the filter has one more layer."""

    name: str
    MOST_LAYERS = 4

    def run(self, worker):
        before = worker.engine.stats()
        if before.layers >= self.MOST_LAYERS:
            return b""
        room = round(before.count / before.fill) - before.count if before.count else before.capacity
        return worker.engine.add(worker.engine.batch(None, [f"{self.name} {n}" for n in range(room + 1)]))

    def judge(self, model, answer, doubts):
        assert all(answer)


@dataclass
class Maintain(Call):
    def run(self, worker):
        worker.engine.maintain()

    def judge(self, model, answer, doubts):
        model.catch_up()


@dataclass
class Claim(Call):
    """With `done`, an exchange: both are one step."""

    limit: int = 20
    lease_seconds: float = 60
    max_per_host: int | None = None
    skip_hosts: list = field(default_factory=list)
    done: list = field(default_factory=list)

    def run(self, worker):
        apply([job := LaneCall(self.as_exchange()[1])], worker.engine)
        if job.error:
            raise job.error
        return self.from_exchange(job.answer)

    def as_exchange(self):
        claim = ToClaim(self.limit, self.lease_seconds, 0, self.max_per_host, self.skip_hosts)
        return Caller("default"), ToExchange(done=ToFinish(self.done) if self.done else None, claim=claim)

    def from_exchange(self, answer):
        look = msgspec.json.decode(msgspec.json.encode(answer.claim), type=Claims)
        return answer.done.lost if self.done else [], look

    def parts(self, answer):
        alone = Claim(self.limit, self.lease_seconds, self.max_per_host, self.skip_hosts)
        return [*Done(self.done).parts(answer[0]), (alone, ([], answer[1]))]

    def judge(self, model, answer, doubts):
        lost, look = answer
        Done(self.done).judge(model, lost, doubts)
        is_inexact = doubts.raced or doubts.lagging
        self.follow(model, look.claims, is_inexact)
        assert look.unfinished or not model.unfinished(), "the job is called over too early"
        if not is_inexact:
            assert look.unfinished == model.unfinished()
            self._judge_next_due(model, look.next_due_seconds)

    def follow(self, model, given, may_fall_short):
        model.claim(given, self.limit, self.lease_seconds, self.max_per_host, self.skip_hosts, may_fall_short)

    def _judge_next_due(self, model, seconds):
        """A worker that sleeps this long misses nothing, and does not spin."""
        assert (seconds == 0) == bool(model.claimable())
        later = model.copy()
        for entry in later.selected("claimed"):  # Leases do not count: most end sooner, by a call.
            entry.due = math.inf
        for at in model.deadlines():
            later.advance(at)
            if later.claimable():
                assert seconds is not None and seconds <= at - model.now + 1e-3
                return


class Settling(Call):
    def parts(self, lost):
        """Each host's claims are settled in a write of their own."""
        places = {}
        for place, id in enumerate(self.ids):
            places.setdefault(id.split(".", 2)[-1], []).append(place)
        parts = [replace(self, ids=[self.ids[n] for n in some]) for some in places.values()]
        for part, some in zip(parts, places.values(), strict=True):
            if getattr(self, "payloads", None):
                part.payloads = [self.payloads[n] for n in some]
        return [(part, [id for id in lost if id in part.ids]) for part in parts]


@dataclass
class Done(Settling):
    ids: list
    again_seconds: float | None = None
    changed: bool | None = None
    payloads: list | None = None
    outcome: str | None = None
    attempted: bool = True

    def run(self, worker):
        return worker.queue.done(**vars(self))

    def judge(self, model, lost, doubts):
        for entry, payload in _held(self, model, lost, doubts):
            model.done(entry, self.again_seconds, self.changed, payload, self.outcome, self.attempted)


@dataclass
class Release(Settling):
    ids: list
    delay_seconds: float = 0
    error: str | None = None
    attempted: bool = True
    fail: bool = False
    host_delay_seconds: float = 0
    payloads: list | None = None
    host_error: bool = False
    again_seconds: float | None = None

    def run(self, worker):
        return worker.queue.release(**vars(self))

    def judge(self, model, lost, doubts):
        for entry, payload in _held(self, model, lost, doubts):
            model.release(entry, self, payload)


@dataclass
class Force(Call):
    """Force a URL with the payload of an entry that is not claimed, which moves that entry."""

    url: str
    host: str
    payload: int
    priority: int = 0
    delay_seconds: float = 0

    def run(self, worker):
        fields = {"priority": self.priority, "delay_seconds": self.delay_seconds, "hosts": self.host}
        return worker.filter.enqueue([self.url], payloads=[self.payload], force=True, **fields)

    def judge(self, model, answer, doubts):
        model.catch_up()
        if answer != [None]:
            model.urls.record(self.url, answer[0], model.now)
            [entry] = (x for x in model.entries if x.payload == self.payload)
            model.force(entry, self.priority, self.delay_seconds)


def _held(call, model, lost, doubts):
    assert doubts.repeated or lost == [id for id in call.ids if not model.held_by(id)]
    pairs = zip(call.ids, call.payloads or [None] * len(call.ids), strict=True)
    return [(entry, payload) for id, payload in pairs if (entry := model.held_by(id))]


@dataclass
class Extend(Settling):
    ids: list
    lease_seconds: float = 60

    def run(self, worker):
        return worker.queue.extend(**vars(self))

    def judge(self, model, lost, doubts):
        for id in self.ids:
            entry = model.held_by(id)
            assert (id not in lost) == bool(entry and model.may_extend(entry))
            if id not in lost:
                model.extend(entry, self.lease_seconds)


@dataclass
class Selecting(Call):
    state: str | None = None
    host: str | None = None
    prefix: str | None = None
    pattern: str | None = None


@dataclass
class Retry(Selecting):
    priority: int | None = None

    def run(self, worker):
        return worker.queue.retry(**vars(self))

    def judge(self, model, count, doubts):
        selected = model.selected(self.state or "failed", self.host, self.prefix, self.pattern)
        assert doubts.repeated or count == len(selected)
        for entry in selected:
            model.retry(entry, self.priority)


@dataclass
class Drop(Selecting):
    block: bool = False

    def run(self, worker):
        return worker.queue.drop(**vars(self))

    def judge(self, model, count, doubts):
        selected = model.selected(self.state, self.host, self.prefix, self.pattern)
        assert doubts.repeated or count == len(selected)
        for entry in selected:
            model.drop(entry)
        if self.block:
            model.blocks.add((self.host, self.prefix, self.pattern))


@dataclass
class Unblock(Call):
    host: str | None = None
    prefix: str | None = None

    def run(self, worker):
        return worker.queue.unblock(**vars(self))

    def judge(self, model, count, doubts):
        lifted = {x for x in model.blocks if self.host in (None, x[0]) and self.prefix in (None, x[1])}
        assert doubts.repeated or count == len(lifted)
        model.blocks -= lifted


@dataclass
class SetHost(Call):
    """Without `values`, clear the host."""

    host: str
    values: dict | None = None

    def run(self, worker):
        return worker.hosts.set(self.host, **self.values) if self.values else worker.hosts.clear(self.host)

    def judge(self, model, answer, doubts):
        if self.values:
            model.set_host(self.host, **self.values)
        else:
            model.clear_host(self.host)
        if not doubts.raced:
            judge_host(model, answer)


def judge_host(model, shown):
    name, host, counts = shown.host, model.host(shown.host), model.counts(shown.host)
    for which in ("delay_seconds", "max_claims", "budget", "revisit_seconds"):
        assert getattr(shown, which) == model.setting(name, which), (name, which)
    for state in STATES:
        assert getattr(shown, state) == counts[state], (name, state)
    assert (shown.done, shown.state) == (host.done, model.host_state(name))
    assert shown.last_error == host.last_error
    assert set(shown.own) == set(host.own) | ({"paused"} if host.paused_until > model.now else set())
    left = max(model.paused_until(name) - model.now, 0)
    assert shown.paused is True if model.setting(name, "paused") else shown.paused == approx(left, abs=1e-3)
    at = model.next_slot(name)
    assert shown.next_claim_seconds == (None if at is None else approx(at - model.now, abs=1e-3)), name
