"""The one Redis key that holds a queue and its hosts, and the scripts that work on it."""

from typing import Any, TypeVar

from msgspec import msgpack

from urlseen.api import limits
from urlseen.frontier.entries import LEASE_RAN_OUT, SLICE
from urlseen_bloom.redis.wire import Command, Wire, command, lua, script

Answer = TypeVar("Answer")


def source(*names: str) -> str:
    return "".join(lua("urlseen.stores.redis", f"{name}.lua") for name in ("members", *names))


ADMITTING = source("hosts", "tables")
_STEPS = source("hosts", "tables", "step")


def members(key: str, letter: str, count: int = -1) -> Command:
    return command("ZRANGEBYLEX", key, f"[{letter}", f"({chr(ord(letter) + 1)}", "LIMIT", 0, count)


def made_if_missing(key: str) -> Command:
    return script("if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('ZADD', KEYS[1], 0, '#') end", [key])


class Home:
    def __init__(self, wire: Wire, key: str) -> None:
        self.wire, self.key = wire, key

    def run(self, answer: type[Answer], step: str, *arguments: Any) -> Answer:
        constants = msgpack.encode((SLICE, limits.MAX_ANSWER_BYTES, LEASE_RAN_OUT))
        reply = self.wire.call(script(_STEPS, [self.key], step, msgpack.encode(arguments), constants))
        return msgpack.decode(reply, type=answer)

    def read(self, letter: str, count: int = -1) -> list[str]:
        """Return the text of the members that start with a letter."""
        return [member[1:].decode() for member in self.wire.call(members(self.key, letter, count))]
