"""From a `redis://` address to a client."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.retry import Retry

from urlseen_bloom.errors import InvalidInput

TIMEOUT_SECONDS = 2.0
# Short, since a Sentinel that does not answer only delays asking the next.
_SENTINEL_TIMEOUT_SECONDS = 0.5
_TLS_OPTIONS = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname"}
_SENTINEL_OPTIONS = {"sentinel_username", "sentinel_password"}
_OPTIONS = {"prefix", "db", "username", "password", "socket_timeout", "wait_replicas", "wait_aof"}
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Address:
    """No message made here quotes the address, since a mistyped one may show its password anywhere."""

    def __init__(self, url: str) -> None:
        try:
            self._parse(url)
        except InvalidInput:
            raise
        except ValueError:
            where = "host[:port],…/primary" if "+sentinel:" in url.lower() else "host[:port]"
            raise InvalidInput(
                f"the Redis address is not {url.partition(':')[0]}://[user:password@]{where}[/db]"
                "[?prefix=name]; percent-encode any of / ? # @ in a password"
            ) from None

    def _parse(self, url: str) -> None:
        parts = urlsplit(url)
        scheme, _, kind = parts.scheme.partition("+")
        credentials, at, hosts = parts.netloc.rpartition("@")
        # An empty prefix, as from an unset variable, must not pass for the default one.
        query = dict(parse_qsl(parts.query, keep_blank_values=True, strict_parsing=True))
        path = re.fullmatch(r"/([^/@]+)(/?\d*)" if kind == "sentinel" else r"()(/?\d*)", parts.path)
        if parts.fragment or not path or not hosts:
            raise ValueError
        self.is_cluster = kind == "cluster"
        self.primary_name = unquote(path[1])
        """What the Sentinels call the primary, or nothing where there are none."""
        self._take_options(query, uses_tls=scheme == "rediss")
        nodes = [
            parse_url(f"{scheme}://{credentials}{at}{host}{path[2]}?{urlencode(query)}")  # type: ignore[no-untyped-call]
            for host in (hosts.split(",") if kind else [hosts])
        ]
        usual_port = 26379 if self.primary_name else 6379
        self._nodes = [(node.pop("host", "localhost"), node.pop("port", usual_port)) for node in nodes]
        self._options: dict[str, Any] = nodes[0]
        self._options["ssl"] = self._options.pop("connection_class", None) is not None
        self.timeout_seconds: float = self._options.setdefault("socket_timeout", TIMEOUT_SECONDS)
        self.shown = f"{parts.scheme}://{hosts}{parts.path}"
        if self.prefix != "urlseen":
            self.shown += f"?prefix={self.prefix}"

    def _take_options(self, query: dict[str, str], uses_tls: bool) -> None:
        """Check the options, and take out those that are not redis-py's."""
        for name in query.keys() - _OPTIONS:
            if not (uses_tls and name in _TLS_OPTIONS) and not (
                self.primary_name and name in _SENTINEL_OPTIONS
            ):
                known = ", ".join(sorted(_OPTIONS | _TLS_OPTIONS | _SENTINEL_OPTIONS))
                raise InvalidInput(
                    f"a Redis address takes only the options {known}; "
                    "ssl_* need rediss://, and sentinel_* need redis+sentinel://"
                )
        self.prefix = query.pop("prefix", "urlseen")
        if not re.fullmatch(r"[\w.:-]{1,100}", self.prefix, re.ASCII):
            raise InvalidInput("a Redis key prefix is 1 to 100 letters, digits and any of . : _ -")
        replicas, aof = query.pop("wait_replicas", None), query.pop("wait_aof", "0").lower()
        if not (replicas is None or re.fullmatch(r"[0-9]{1,2}", replicas)) or aof not in _FLAGS:
            raise InvalidInput("in a Redis address, wait_replicas is a number and wait_aof is yes or no")
        self.wait_replicas, self.wait_aof = None if replicas is None else int(replicas), _FLAGS[aof]
        self._sentinel_login = {x.partition("_")[2]: query.pop(x) for x in query.keys() & _SENTINEL_OPTIONS}

    def connect(self, on_connect: Callable[[Any], None]) -> redis.Redis | redis.RedisCluster:
        options = {
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "protocol": 2,
            "max_connections": 10_000,
            # A resent command finds the bits that its first sending set, and calls a new URL seen.
            "retry": Retry(NoBackoff(), 0),
            "redis_connect_func": on_connect,
            **self._options,
        }
        if self.primary_name:
            primary: redis.Redis = self._sentinels(options).master_for(self.primary_name, **options)
            return primary
        if not self.is_cluster:
            return redis.Redis(*self._nodes[0], **options)
        if options.pop("db", 0):
            raise InvalidInput("Redis Cluster has only database 0; use ?prefix=name to keep filters apart")
        nodes = [ClusterNode(host, port) for host, port in self._nodes]  # type: ignore[no-untyped-call]
        # The given names are kept, since they still lead to a Cluster that comes back at other addresses.
        return redis.RedisCluster(startup_nodes=nodes, dynamic_startup_nodes=False, **options)

    def _sentinels(self, options: dict[str, Any]) -> Any:
        shared = {
            name: options[name] for name in options.keys() & {"ssl", "protocol", "retry", *_TLS_OPTIONS}
        }
        waits = dict.fromkeys(["socket_timeout", "socket_connect_timeout"], _SENTINEL_TIMEOUT_SECONDS)
        return redis.Sentinel(self._nodes, sentinel_kwargs=shared | waits | self._sentinel_login)
