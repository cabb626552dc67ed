"""Pipelines over redis-py's connections that report each command's own fate and never resend in doubt.

redis-py's pipelines raise for the whole batch when one node fails, and pack arguments more slowly
than Redis runs them.
"""

import contextlib
import functools
import hashlib
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import resources
from typing import Any, NamedTuple

import hiredis
import redis
from redis import exceptions
from redis.crc import key_slot
from redis.sentinel import MasterNotFoundError

from urlseen_bloom.errors import DataLost, InvalidInput, Unavailable, UrlseenError
from urlseen_bloom.redis import abilities
from urlseen_bloom.redis.address import Address

log = logging.getLogger("urlseen")

REDIS_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException, OSError)

_REDIRECT_SECONDS = 3.0
_TRY_AGAIN_SECONDS = 1.0
_REST_AFTER_TIMEOUT_SECONDS = 1.0
_ASK_SENTINELS_SECONDS = 1.0
_SENTINELS_DOWN_SECONDS = 30.0
_DEMOTED = (exceptions.ReadOnlyError, exceptions.MasterDownError)
_SEND_BYTES = 16 * 1024
_pack: Callable[[tuple[Any, ...]], bytes] = hiredis.pack_command
_ASKING = _pack(("ASKING",))
_READS = re.compile(
    rb"\*\d+\r\n\$\d+\r\n(BITFIELD_RO|EXISTS|H?M?GET\w*|S\w*MEMBERS?|Z\w*RANGE\w*|[SZ]CARD)\r"
)


class Command(NamedTuple):
    key: str
    """Decides which node of a Cluster gets it."""
    packed: bytes
    source: str = ""
    """The text of the script that `packed` names by its hash."""

    def by_text(self) -> "Command":
        count = self.packed.index(b"\n") + 1
        by_hash = _pack(("EVALSHA", _sha1(self.source))).removeprefix(b"*2\r\n")
        by_text = _pack(("EVAL", self.source)).removeprefix(b"*2\r\n")
        return Command(self.key, self.packed[:count] + by_text + self.packed[count + len(by_hash) :])


class InDoubt(Exception):
    """The command was sent and no reply came: it may or may not have run."""


def command(name: str, key: str, *arguments: str | bytes | int | float) -> Command:
    return Command(key, _pack((name, key, *arguments)))


def keyless(*words: str | int) -> Command:
    return Command("", _pack(words))


def script(source: str, keys: Sequence[str], *arguments: str | bytes | int | float) -> Command:
    return Command(keys[0], _pack(("EVALSHA", _sha1(source), len(keys), *keys, *arguments)), source)


@functools.cache
def _sha1(source: str) -> str:
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


def lua(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text()


class Pipe:
    """The commands bound for one node."""

    def __init__(self, node: redis.Redis) -> None:
        self._pool = node.connection_pool
        self._connection: Any = None
        self._unsent = bytearray()
        self._failure: Exception | None = None
        self._awaited: list[tuple[int, bool]] = []
        self._is_demoted = False
        try:
            self._connection = self._pool.get_connection()
        except REDIS_ERRORS as error:
            self._failure = error

    def add(self, number: int, each: Command, asking: bool) -> None:
        self._awaited.append((number, asking))
        if self._failure:
            return
        if each.source and each.source not in self._connection.scripts_sent:
            # A restarted Redis or a promoted replica has no scripts, and a second try would run out of turn.
            self._connection.scripts_sent.add(each.source)
            each = each.by_text()
        self._unsent += _ASKING + each.packed if asking else each.packed
        if len(self._unsent) >= _SEND_BYTES:
            self.send()  # Redis works on these while we pack the rest.

    def send(self) -> None:
        if self._unsent and not self._failure:
            try:
                self._connection.send_packed_command([self._unsent], check_health=False)
            except REDIS_ERRORS as error:
                self._failure = InDoubt(error)
        self._unsent = bytearray()

    def replies(self) -> Iterator[tuple[int, Any]]:
        for number, asking in self._awaited:
            if asking:
                self._read()
            yield number, self._read()
        self._awaited = []

    def _read(self) -> Any:
        if self._failure:
            return self._failure
        try:
            return self._connection.read_response()
        except exceptions.ResponseError as error:
            self._is_demoted |= isinstance(error, _DEMOTED)
            return error
        except REDIS_ERRORS as error:
            self._failure = InDoubt(error)
            return self._failure

    def close(self) -> None:
        if self._connection:
            if self._failure or self._awaited:
                self._connection.disconnect()  # Or its next user would read our replies.
            self._pool.release(self._connection)
            if self._is_demoted:  # The address may lead to the new primary by now.
                self._pool.disconnect(inuse_connections=False)


class Wire:
    def __init__(self, url: str) -> None:
        self.address = Address(url)
        self.disturbances = 0
        """Rises with each new connection, failure or redirect: whenever Redis may have lost writes."""
        self._rest_until = self._ask_sentinels_at = 0.0
        try:
            self.client = self.address.connect(self._on_connect)
        except REDIS_ERRORS as error:
            raise self._in_words(error) from error

    def attempt(self, commands: Iterable[Command], patient: bool = True) -> list[Any]:
        """Return each command's reply, or its exception. Only `InDoubt` leaves open whether it ran.

        A command on several keys of a slot that is half moved gets TRYAGAIN, which a `patient` caller waits
        out for a second. A script that Redis has forgotten is sent again, and so are the reads after it.
        """
        if time.monotonic() < self._rest_until:
            # Otherwise every waiting request would sit out a time-out of its own, one after another.
            return [exceptions.TimeoutError("it has stopped answering") for _ in commands]
        if self.address.primary_name and time.monotonic() > self._ask_sentinels_at:
            self._ask_sentinels()
        sent: list[Command] = []

        def numbered() -> Iterator[tuple[int, Command, Any]]:
            for each in commands:
                sent.append(each)
                yield len(sent) - 1, each, None

        replies = self._exchange(numbered())
        started = time.monotonic()
        while (waited := time.monotonic() - started) < _REDIRECT_SECONDS and (
            again := self._to_repeat(sent, replies, patient and waited < _TRY_AGAIN_SECONDS)
        ):
            if any(isinstance(replies[number], exceptions.TryAgainError) for number in again):
                time.sleep(0.02)
            replies |= self._exchange((number, sent[number], replies[number]) for number in again)
        return [replies[number] for number in range(len(sent))]

    def run(self, commands: Iterable[Command]) -> list[Any]:
        """Return the replies, or raise for the first command that failed."""
        replies = self.attempt(commands)
        for reply in replies:
            if isinstance(reply, Exception):
                raise self.explain(reply)
        return replies

    def call(self, one: Command) -> Any:
        return self.run([one])[0]

    def primaries(self) -> list[redis.Redis]:
        if isinstance(self.client, redis.Redis):
            return [self.client]
        return [self.client.get_redis_connection(node) for node in self.client.get_primaries()]  # type: ignore[no-untyped-call]

    def warnings(self) -> list[str]:
        """Return the ways in which this Redis, as it is set up, may lose data or refuse work."""
        with self.translated():
            found = [risk for node in self.primaries() for risk in abilities.risks(node, self.address)]
        return [f"Redis at {self.address.shown} {risk}" for risk in dict.fromkeys(found)]

    def reconsider(self, node: redis.Redis) -> None:
        """Look for the primaries afresh, since this one may have been replaced without knowing it."""
        self.disturbances += 1
        node.connection_pool.disconnect(inuse_connections=False)
        self._refresh_topology()

    @contextlib.contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except REDIS_ERRORS as error:
            raise self.explain(error) from error

    def explain(self, error: Exception) -> UrlseenError:
        if "URLSEEN_LOST" in str(error):
            what = "queue" if "URLSEEN_LOST queue" in str(error) else "filter"
            return self.lost(f"part of the {what}")
        if type(error) in (exceptions.ResponseError, exceptions.NoPermissionError):
            with contextlib.suppress(*REDIS_ERRORS):
                for node in self.primaries():
                    if lack := abilities.lack(node, self.address):
                        return Unavailable(f"Redis at {self.address.shown} {lack}")
        return self._in_words(error)

    def _in_words(self, error: Exception) -> UrlseenError:
        where, causes = f"Redis at {self.address.shown}", list(_causes(error))
        if isinstance(error, MasterNotFoundError):  # Its own words may quote a password.
            return Unavailable(
                f"{where} has no primary now; if that lasts, check its name, the Sentinels' addresses, "
                "and sentinel_password"
            )
        if isinstance(error, _DEMOTED):
            return Unavailable(f"{where} is a replica now; try again, or give the primary's address")
        if refusal := next((x for x in causes if isinstance(x, exceptions.NoPermissionError)), None):
            return Unavailable(f"{where} needs more in this user's ACL: {refusal}")
        if isinstance(error, exceptions.OutOfMemoryError):
            return Unavailable(f"{where} is full; raise its maxmemory, or free some", code="store_full")
        if isinstance(error, exceptions.AskError) and not self.address.is_cluster:
            return InvalidInput(f"{where} is a node of a Cluster; start the address with redis+cluster://")
        if any(isinstance(x, exceptions.AuthenticationError) for x in causes):
            return Unavailable(f"{where} refused the user name or password; correct them in the address")
        return Unavailable(f"{where} cannot serve: {str(error).rstrip('.')}")

    def lost(self, what: str) -> DataLost:
        way_on = "DELETE and then PUT /filters/NAME to start it empty"
        if "queue" in what:
            way_on = "run `urlseen queue recover` to go on with what is left"
        return DataLost(
            f"Redis at {self.address.shown} has lost {what}, by FLUSHALL, eviction or a restart without "
            f"persistence. Restore a snapshot with `urlseen restore --replace`, or {way_on}"
        )

    def _to_repeat(self, sent: list[Command], replies: dict[int, Any], patient: bool) -> list[int]:
        """Return the numbers of the commands to send again. Forgotten scripts in `sent` get their text."""
        again, after_script = [], False
        for number, each in enumerate(sent):
            reply = replies[number]
            if isinstance(reply, exceptions.NoScriptError) and each.source:
                self.disturbances += 1
                sent[number], after_script = each.by_text(), True
                again.append(number)
            elif (
                (isinstance(reply, exceptions.AskError) and self.address.is_cluster)  # MOVED is one too.
                or (isinstance(reply, exceptions.TryAgainError) and patient)
                or (after_script and _READS.match(each.packed))
            ):
                again.append(number)
        return again

    def _ask_sentinels(self) -> None:
        # After a failover that an operator asked for, the old primary goes on taking writes for some seconds.
        self._ask_sentinels_at = time.monotonic() + _SENTINELS_DOWN_SECONDS
        with contextlib.suppress(*REDIS_ERRORS):
            pool: Any = self.primaries()[0].connection_pool
            pool.get_master_address()  # This closes the connections to any other.
            self._ask_sentinels_at = time.monotonic() + _ASK_SENTINELS_SECONDS

    def _on_connect(self, connection: Any) -> None:
        self.disturbances += 1
        self._ask_sentinels_at = min(self._ask_sentinels_at, time.monotonic() + _ASK_SENTINELS_SECONDS)
        connection.scripts_sent = set()
        if not self.address.is_cluster:  # The Cluster client has done this itself.
            connection.on_connect()

    def _exchange(self, commands: Iterable[tuple[int, Command, Any]]) -> dict[int, Any]:
        pipes: dict[int, Pipe] = {}
        replies: dict[int, Any] = {}
        try:
            for number, each, redirect in commands:
                try:
                    node = self.node_of(each.key, redirect)
                except REDIS_ERRORS as error:
                    replies[number] = error
                    continue
                if id(node) not in pipes:
                    pipes[id(node)] = Pipe(node)
                pipes[id(node)].add(number, each, type(redirect) is exceptions.AskError)
            for pipe in pipes.values():
                pipe.send()
            for pipe in pipes.values():
                replies.update(pipe.replies())
        finally:
            for pipe in pipes.values():
                pipe.close()
        if failures := [reply for reply in replies.values() if isinstance(reply, Exception)]:
            self._learn_from(failures)
        return replies

    def node_of(self, key: str, redirect: Any = None) -> redis.Redis:
        if isinstance(self.client, redis.Redis):
            return self.client
        nodes = self.client.nodes_manager
        if type(redirect) is exceptions.AskError:
            node = nodes.get_node(redirect.host, redirect.port)
            if node is None:
                self._refresh_topology()
                raise exceptions.ConnectionError("a slot is moving to a node that has only just joined")
        else:
            node = nodes.get_node_from_slot(key_slot(key.encode()))
        return self.client.get_redis_connection(node)

    def _learn_from(self, failures: list[Exception]) -> None:
        for failure in failures:
            if isinstance(failure, exceptions.MovedError) and isinstance(self.client, redis.RedisCluster):
                self.disturbances += 1
                self.client.nodes_manager.move_slot(failure)
        causes = [x.args[0] if isinstance(x, InDoubt) else x for x in failures]
        if any(not isinstance(x, exceptions.ResponseError) for x in causes):
            self.disturbances += 1
            self._refresh_topology()
        if any(isinstance(x, exceptions.TimeoutError) for x in causes):
            self._rest_until = time.monotonic() + _REST_AFTER_TIMEOUT_SECONDS

    def _refresh_topology(self) -> None:
        if isinstance(self.client, redis.RedisCluster):
            with contextlib.suppress(*REDIS_ERRORS):
                before = {node.name for node in self.client.get_primaries()}  # type: ignore[no-untyped-call]
                self.client.nodes_manager.initialize()
                for name in before - {node.name for node in self.client.get_primaries()}:  # type: ignore[no-untyped-call]
                    log.warning(
                        "Redis at %s is no longer a primary; URLs recorded there last may count as new again",
                        name,
                    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
