"""A clock that the test sets, and named points at which it can stop a call.

The points lie before and after each method of the core's narrow interfaces, and around each trip to Redis.
"""

import contextlib
import functools
import time

import hiredis
from redis import exceptions

from urlseen.core.queue import admitting, exchanging
from urlseen.frontier.storage import Records
from urlseen.stores.receipts import Receipts
from urlseen.stores.redis import store  # noqa: F401  # so that its classes are among the subclasses
from urlseen.stores.sqlite import records as sqlite_records
from urlseen_bloom.bits import Bits
from urlseen_bloom.bloom import Bloom
from urlseen_bloom.redis import bits as redis_bits
from urlseen_bloom.redis.wire import InDoubt, Wire, script

METHODS = {
    Bits: ("find_new", "reserve", "swap", "insert", "remove", "read_blocks", "write_blocks", "publish"),
    Receipts: ("keep",),
    Records: ("get", "write"),
}
SENDING, HALFWAY, REPLYING = "sending to Redis", "halfway through a pipeline", "Redis replying"
_REDIS_CLOCK = "call('TIME')"


class Crash(BaseException):
    """The process has died. Every later point of the call raises this too, so nothing is cleaned up."""


class Cut(Exception):
    """At a point of a trip to Redis: the connection breaks, and the call goes on as it sees fit."""


class Points(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.now = 1_800_000_000.0
        self._listener = None
        self._patch(time, "time", lambda: self.now)
        self._patch(Bloom.__init__, "__defaults__", (lambda: self.now,))
        self._patch(
            redis_bits, "AUDIT_SECONDS", 1e9
        )  # Or the points of a call would depend on the real time.
        self._patch(sqlite_records, "_JOURNAL_BYTES", 8000)  # So that a short crawl empties it often.
        self._patch(Wire, "attempt", self._tripping(Wire.attempt))
        for interface, methods in METHODS.items():
            for cls in _family(interface):
                for method in set(methods) & vars(cls).keys():
                    name = f"{interface.__name__.lower()}.{method}"
                    self._patch(cls, method, self._surrounded(name, vars(cls)[method]))
        for module, function in ((admitting, "admit"), (exchanging, "exchange")):
            self._patch(module, function, self._surrounded(f"queue.{function}", getattr(module, function)))

    @contextlib.contextmanager
    def listening(self, listener):
        """Within the block, call `listener` with the name of each point that is reached."""
        earlier, self._listener = self._listener, listener
        try:
            yield
        finally:
            self._listener = earlier

    def _reach(self, name):
        if listener := self._listener:
            with self.listening(None):
                listener(name)

    def _patch(self, owner, name, value):
        self.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def _surrounded(self, name, method):
        @functools.wraps(method)
        def surrounded(*arguments, **keywords):
            self._reach(f"before {name}")
            result = method(*arguments, **keywords)
            self._reach(f"after {name}")
            return result

        return surrounded

    def _tripping(self, attempt):
        def tripping(wire, commands, *arguments, **keywords):
            commands, replies = list(commands), []

            def send(some):
                return attempt(wire, list(map(self._at_our_time, some)), *arguments, **keywords)

            try:
                self._reach(SENDING)
                if self._listener and len(commands) > 1:
                    replies += send(commands[: len(commands) // 2])
                    self._reach(HALFWAY)
                rest = send(commands[len(replies) :])
                self._reach(REPLYING)
            except Cut:
                rest = [InDoubt(exceptions.ConnectionError("cut"))] * (len(commands) - len(replies))
            return replies + rest

        return tripping

    def _at_our_time(self, command):
        if _REDIS_CLOCK not in command.source:
            return command
        reader = hiredis.Reader()
        reader.feed(command.packed)
        _, _, count, *words = reader.gets()
        keys = [key.decode() for key in words[: int(count)]]
        return script(
            _told_the_time(command.source),
            keys,
            *words[len(keys) :],
            int(self.now),
            round(self.now % 1 * 1e6),
        )


@functools.cache
def _told_the_time(source):
    told = "local micro = table.remove(ARGV); local told = {table.remove(ARGV), micro}\n"
    return told + source.replace(_REDIS_CLOCK, "told")


def _family(cls):
    return {cls}.union(*map(_family, cls.__subclasses__()))
