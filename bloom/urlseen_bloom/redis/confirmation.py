"""Waiting until replicas, or the append-only file, hold all that a primary holds."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import redis
from redis import exceptions

from urlseen_bloom.errors import Unavailable
from urlseen_bloom.redis.wire import Command, Pipe, Wire, command, keyless

# Of the time-out for a reply, so that Redis gives up first and says how far it got.
_SHARE_OF_TIMEOUT = 0.8
_KEYS_TRIED = 200_000


@contextlib.contextmanager
def confirmed(wire: Wire) -> Iterator[None]:
    """End only once what the block wrote or read is as safe as the address asks, or raise `Unavailable`.

    What it read counts too: "seen" may rest on another caller's write, which is not yet safe. So this waits
    for all that each primary holds. It connects before the block, so that a node which takes over meanwhile
    cannot vouch for writes that it never got.
    """
    if not (wire.address.wait_replicas or wire.address.wait_aof):
        yield
        return
    with wire.translated():
        keys = _key_on_each_primary(wire)
    pipes = {Pipe(node): key for node, key in keys.items()}
    try:
        yield
        for pipe, key in pipes.items():
            for each in _barrier(wire, key):
                pipe.add(0, each, asking=False)
            pipe.send()
        replies = [[reply for _, reply in pipe.replies()] for pipe in pipes]
    finally:
        for pipe in pipes:
            pipe.close()
    for node, (written, *counts) in zip(keys, replies, strict=True):
        if problem := _problem(wire, written, counts):
            wire.reconsider(node)
            raise problem


def _barrier(wire: Wire, key: str) -> Iterator[Command]:
    address = wire.address
    milliseconds = max(round(address.timeout_seconds * _SHARE_OF_TIMEOUT * 1000), 1)
    yield command("SET", key, "", "PX", 1)  # Redis waits only as far as the connection's own last write.
    if address.wait_replicas:
        yield keyless("WAIT", address.wait_replicas, milliseconds)
    if address.wait_aof:
        yield keyless("WAITAOF", 1, 0, milliseconds)


def _problem(wire: Wire, written: Any, counts: list[Any]) -> Exception | None:
    address, where = wire.address, f"Redis at {wire.address.shown}"
    for reply in (written, *counts):
        if type(reply) is exceptions.ResponseError and "WAITAOF" in str(reply).upper():
            return Unavailable(f"{where} cannot serve wait_aof, which needs Redis 7.2 and appendonly yes")
        if isinstance(reply, Exception):
            return wire.explain(reply)
    if address.wait_replicas and counts[0] < address.wait_replicas:
        return Unavailable(
            f"{where} has the URLs on {counts[0]} replicas and wait_replicas is {address.wait_replicas}; "
            "try again, or bring a replica back"
        )
    if address.wait_aof and not counts[-1][0]:
        return Unavailable(f"{where} has not synced the URLs to its append-only file in time; try again")
    return None


def _key_on_each_primary(wire: Wire) -> dict[redis.Redis, str]:
    keys: dict[redis.Redis, str] = {}
    # Other keys each time, so that no slot that is being moved fails every call.
    first, wanted = random.getrandbits(32), len(wire.primaries())
    for number in range(first, first + _KEYS_TRIED):
        key = f"{wire.address.prefix}:wait:{number}"
        keys.setdefault(wire.node_of(key), key)
        if len(keys) == wanted:
            break
    return keys
