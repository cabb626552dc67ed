"""Waiting until replicas, or the append-only file, hold all that a primary holds."""

import contextlib
import math
import random
import time
from collections.abc import Iterator
from typing import Any

import redis
from redis import exceptions

from urlseen_bloom.errors import Unavailable
from urlseen_bloom.redis import abilities
from urlseen_bloom.redis.wire import Command, Pipe, Wire, command, keyless

# Of the time-out for a reply, so that Redis gives up first and says how far it got.
_SHARE_OF_TIMEOUT = 0.8
_KEYS_TRIED = 200_000
_COUNT_SECONDS, _ABSENCE_SECONDS = 1.0, 30.0
# How long after a replica has gone the Sentinels are asked whether they have promoted it.
_SUSPICION_SECONDS = 60.0


class Confirmation:
    def __init__(self, wire: Wire) -> None:
        self._wire, self._address = wire, wire.address
        self._replicas: dict[redis.Redis, int] = {}
        self._missed_since: dict[str, float] = {}
        self._counted = (-1, -_COUNT_SECONDS)
        self._most_replicas, self._suspicious_until = 0, 0.0

    @contextlib.contextmanager
    def around(self) -> Iterator[None]:
        """End only once what the block wrote or read is as safe as the address asks, or raise `Unavailable`.

        What it read counts too: "seen" may rest on another caller's write, which is not yet safe. So this
        waits for all that each primary holds. It connects before the block, so that a node which takes over
        meanwhile cannot vouch for writes that it never got.
        """
        wire, address = self._wire, self._address
        with wire.translated():
            wanted = self._wanted_replicas()
            keys = _key_on_each_primary(wire) if address.wait_aof or any(wanted.values()) else {}
        pipes = {Pipe(node): list(self._barrier(key, wanted.get(node, 0))) for node, key in keys.items()}
        try:
            yield
            for pipe, barrier in pipes.items():
                for each in barrier:
                    pipe.add(0, each, asking=False)
                pipe.send()
            replies = [[reply for _, reply in pipe.replies()] for pipe in pipes]
        finally:
            for pipe in pipes:
                pipe.close()
        for node, (written, *counts) in zip(keys, replies, strict=True):
            if problem := self._problem(written, counts, wanted.get(node, 0)):
                wire.reconsider(node)
                raise problem
        if address.primary_name and address.wait_replicas != 0:
            self._require_no_failover()

    def _wanted_replicas(self) -> dict[redis.Redis, int]:
        """Unless the address says how many, one wherever a primary has any."""
        wire, asked = self._wire, self._address.wait_replicas
        if asked is not None:
            return dict.fromkeys(wire.primaries(), asked) if asked else {}
        disturbances, at = self._counted
        if disturbances != wire.disturbances or time.monotonic() > at + _COUNT_SECONDS:
            self._replicas = {node: int(self._has_replicas(node)) for node in wire.primaries()}
            self._counted = (wire.disturbances, time.monotonic())
        return self._replicas

    def _has_replicas(self, node: redis.Redis) -> bool:
        """A replica whose link has just broken may still be promoted, so it counts for a while."""
        history, online = abilities.replication(node)
        if online:
            self._missed_since[history] = math.inf
        elif self._missed_since.get(history) == math.inf:
            self._missed_since[history] = time.monotonic()
        return time.monotonic() < self._missed_since.get(history, -math.inf) + _ABSENCE_SECONDS

    def _barrier(self, key: str, replicas: int) -> Iterator[Command]:
        milliseconds = max(round(self._address.timeout_seconds * _SHARE_OF_TIMEOUT * 1000), 1)
        yield command("SET", key, "", "PX", 1)  # Redis waits only as far as the connection's own last write.
        if replicas:
            yield keyless("WAIT", replicas, milliseconds)
        if self._address.wait_aof:
            yield keyless("WAITAOF", 1, 0, milliseconds)

    def _problem(self, written: Any, counts: list[Any], replicas: int) -> Exception | None:
        where = f"Redis at {self._address.shown}"
        for reply in (written, *counts):
            if type(reply) is exceptions.ResponseError and "WAITAOF" in str(reply).upper():
                return Unavailable(f"{where} cannot serve wait_aof, which needs Redis 7.2 and appendonly yes")
            if isinstance(reply, Exception):
                return self._wire.explain(reply)
        if replicas and counts[0] < replicas:
            return Unavailable(
                f"{where} has the URLs on {counts[0]} replicas and wait_replicas is {replicas}; "
                "try again, or bring a replica back"
            )
        if self._address.wait_aof and not counts[-1][0]:
            return Unavailable(
                f"{where} has not synced the URLs to its append-only file in time; try again, "
                "and check that appendfsync is everysec or always"
            )
        return None

    def _require_no_failover(self) -> None:
        """While the Sentinels promote one replica, the old primary and the others go on confirming."""
        wire, [node] = self._wire, self._wire.primaries()
        with wire.translated():
            _, online = abilities.replication(node)
        if online < self._most_replicas:
            self._suspicious_until = time.monotonic() + _SUSPICION_SECONDS
        self._most_replicas = online
        if time.monotonic() < self._suspicious_until and abilities.is_being_replaced(node, self._address):
            wire.reconsider(node)
            raise Unavailable(f"Redis at {self._address.shown} is failing over; try again")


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
