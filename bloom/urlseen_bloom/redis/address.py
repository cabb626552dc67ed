"""From a `redis://` address to a client."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.retry import Retry

from urlseen_bloom.errors import InvalidInput

TIMEOUT_SECONDS = 2.0
_TLS_OPTIONS = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname"}
_OPTIONS = {"prefix", "db", "username", "password", "socket_timeout"} | _TLS_OPTIONS


class Address:
    """No message made here quotes the address, since a mistyped one may show its password anywhere."""

    def __init__(self, url: str) -> None:
        try:
            self._parse(url)
        except InvalidInput:
            raise
        except ValueError:
            raise InvalidInput(
                "the Redis address is not redis://[user:password@]host[:port][/db][?prefix=name]; "
                "percent-encode any of / ? # @ in a password"
            ) from None

    def _parse(self, url: str) -> None:
        parts = urlsplit(url)
        scheme, _, cluster = parts.scheme.partition("+")
        credentials, at, hosts = parts.netloc.rpartition("@")
        # An empty prefix, as from an unset variable, must not pass for the default one.
        query = dict(parse_qsl(parts.query, keep_blank_values=True, strict_parsing=True))
        if parts.fragment or not re.fullmatch(r"/?\d*", parts.path) or not hosts:
            raise ValueError
        if not query.keys() <= (_OPTIONS if scheme == "rediss" else _OPTIONS - _TLS_OPTIONS):
            raise InvalidInput(
                f"a Redis address takes only the options {', '.join(sorted(_OPTIONS))}; ssl_* need rediss://"
            )
        self.prefix = query.pop("prefix", "urlseen")
        if not re.fullmatch(r"[\w.:-]{1,100}", self.prefix, re.ASCII):
            raise InvalidInput("a Redis key prefix is 1 to 100 letters, digits and any of . : _ -")
        self.is_cluster = bool(cluster)
        nodes = [
            parse_url(f"{scheme}://{credentials}{at}{host}{parts.path}?{urlencode(query)}")  # type: ignore[no-untyped-call]
            for host in (hosts.split(",") if cluster else [hosts])
        ]
        self._nodes = [(node.pop("host", "localhost"), node.pop("port", 6379)) for node in nodes]
        self._options: dict[str, Any] = nodes[0]
        self._options["ssl"] = self._options.pop("connection_class", None) is not None
        self.shown = f"{parts.scheme}://{hosts}{parts.path}"
        if self.prefix != "urlseen":
            self.shown += f"?prefix={self.prefix}"

    def connect(self, on_connect: Callable[[Any], None]) -> redis.Redis | redis.RedisCluster:
        options = {
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "protocol": 2,
            "max_connections": 10_000,
            # A resent command finds the bits that its first sending set, and calls a new URL seen.
            "retry": Retry(NoBackoff(), 0),
            "redis_connect_func": on_connect,
            **self._options,
        }
        if not self.is_cluster:
            return redis.Redis(*self._nodes[0], **options)
        if options.pop("db", 0):
            raise InvalidInput("Redis Cluster has only database 0; use ?prefix=name to keep filters apart")
        nodes = [ClusterNode(host, port) for host, port in self._nodes]  # type: ignore[no-untyped-call]
        return redis.RedisCluster(startup_nodes=nodes, **options)
