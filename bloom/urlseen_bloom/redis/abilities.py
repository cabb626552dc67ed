"""What a Redis must be able to do for us, and how it is set up. A hosted one may tell little of either."""

import contextlib
from typing import Any

import redis
from redis import exceptions

from urlseen_bloom.redis.address import Address

# Every command that we send or that a script calls, under the fewest arguments that it takes.
_COMMANDS = {
    0: "time",
    1: "bitfield bitfield_ro del exists get hgetall hlen scan smembers unlink zcard",
    2: "expire getbit hdel hexists hget hmget hscan pexpire sadd set smismember srem zrem zscore",
    3: "getrange hincrby hset hsetnx setrange xrange xrevrange xtrim zadd zlexcount zrange zrangebylex "
    "zrangebyscore zremrangebylex",
    4: "xadd",
}
NEEDED = {name: arguments for arguments, names in _COMMANDS.items() for name in names.split()}

# A Redis older than 7 cannot compile the first line. ARGV: a key of ours, then names and argument counts.
_REFUSED = """#!lua flags=no-writes
local refused = redis.acl_check_cmd('evalsha', '', '0') and {} or {'evalsha'}
for n = 2, #ARGV, 2 do
  local words = {ARGV[n], ARGV[1], ARGV[1], ARGV[1], ARGV[1]}
  if not redis.acl_check_cmd(unpack(words, 1, ARGV[n + 1] + 1)) then refused[#refused + 1] = ARGV[n] end
end
return refused
"""


def lack(node: redis.Redis, address: Address) -> str | None:
    """Say what this node or our user on it cannot do, if that is why a command may fail."""
    pairs = [str(x) for pair in NEEDED.items() for x in pair]
    try:
        reply: Any = node.eval(_REFUSED, 0, f"{address.prefix}:filters", *pairs)
    except exceptions.NoPermissionError:
        return "does not let this user run scripts; add +eval +evalsha to its ACL"
    except exceptions.ResponseError as error:
        if "unknown command" in str(error):
            return "has no EVAL command, and urlseen needs Lua scripts"
        if "compiling script" not in str(error):
            return None
        version = _info(node).get("redis_version", "older than 7")
        return f"is version {version}, and urlseen needs Redis 7 or later, or Valkey"
    refused = sorted(name.decode() for name in reply)
    if len(refused) >= len(NEEDED) - 2:  # All but TIME and SCAN name a key.
        return f"does not let this user use its keys; add ~{address.prefix}:* +@read +@write to its ACL"
    if refused:
        return f"does not let this user run all that urlseen needs; add +{' +'.join(refused)} to its ACL"
    return None


def risks(node: redis.Redis, address: Address) -> list[str]:
    """Return the ways in which this node may lose data or refuse work, as far as it will tell."""
    info = _info(node)
    found = list(filter(None, [lack(node, address)]))
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        found.append(f"may evict keys (maxmemory-policy {policy}); set noeviction")
    if info.get("aof_enabled") == 0:
        if _setting(node, "save") == "":
            found.append("has no persistence, so a restart may lose everything; set appendonly yes")
        else:
            found.append(
                "has no append-only file, so a restart may lose all that was recorded since its last dump; "
                "set appendonly yes"
            )
    if address.wait_replicas is None and "connected_slaves" not in info:
        found.append("does not say whether it has replicas; if it has, put wait_replicas=1 in the address")
    if (replicas := info.get("connected_slaves", address.wait_replicas or 0)) < (address.wait_replicas or 0):
        found.append(
            f"has {replicas} replicas and wait_replicas is {address.wait_replicas}, so enqueues fail"
        )
    return found


def replication(node: redis.Redis) -> tuple[str, int]:
    """Return the id of a primary's history, which a promotion changes, and how many replicas are online."""
    with contextlib.suppress(exceptions.ResponseError):
        info = node.info("replication")
        return str(info.get("master_replid")), sum(
            isinstance(x, dict) and x.get("state") == "online" for x in info.values()
        )
    return "", 0


def is_being_replaced(node: redis.Redis, address: Address) -> bool:
    """Say whether any Sentinel that answers is failing this primary over, or names another."""
    pool: Any = node.connection_pool
    for sentinel in pool.sentinel_manager.sentinels:
        with contextlib.suppress(exceptions.RedisError, OSError):
            state = sentinel.sentinel_masters().get(address.primary_name)
            if state and (
                "failover_in_progress" in state["flags"]
                or (state["ip"], state["port"]) != pool.master_address
            ):
                return True
    return False


def _info(node: redis.Redis) -> dict[str, Any]:
    with contextlib.suppress(exceptions.ResponseError):
        return node.info()
    return {}


def _setting(node: redis.Redis, name: str) -> Any:
    with contextlib.suppress(exceptions.ResponseError):
        return node.config_get(name).get(name)
    return None
