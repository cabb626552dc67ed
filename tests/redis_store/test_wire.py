import time

import pytest
from redis.crc import key_slot
from redis.exceptions import TryAgainError

from tests.support.redis_servers import Redis
from urlseen_bloom.redis.wire import Wire, command, script

COUNT = "return redis.call('INCRBY', KEYS[1], ARGV[1])"


@pytest.mark.usefixtures("needs_redis")
def test_a_script_goes_by_its_hash_and_runs_once_though_redis_forgets_it():
    with Redis() as redis:
        wire, count = Wire(redis.url), script(COUNT, ["n"], 1)
        assert wire.run([count, count, count]) == [1, 2, 3]
        calls = redis.client.info("commandstats")
        assert (calls["cmdstat_eval"]["calls"], calls["cmdstat_evalsha"]["calls"]) == (1, 2)
        redis.client.script_flush()
        before = wire.disturbances
        assert wire.run([count, command("INCR", "other"), count, command("GET", "n")]) == [4, 1, 5, b"5"]
        assert wire.disturbances > before
        redis.kill()
        redis.start()
        assert wire.run([count, command("INCR", "n")]) == [1, 2]
        wire.client.close()


def test_only_a_patient_caller_waits_for_a_slot_that_is_half_moved(redis_cluster):
    wire, keys = Wire(redis_cluster.url), ["{half}here", "{half}gone"]
    slot = key_slot(b"half")
    owner = wire.client.get_node_from_key(keys[0]).port
    source, target, _ = sorted(redis_cluster.primaries, key=lambda node: node.port != owner)
    wire.call(command("SET", keys[0], 1))
    source.client.execute_command("CLUSTER SETSLOT", slot, "MIGRATING", target.id)
    try:
        for patient in (False, True):
            source.client.config_resetstat()
            started = time.monotonic()
            assert isinstance(wire.attempt([script(COUNT, keys, 1)], patient)[0], TryAgainError)
            assert (source.client.info("errorstats")["errorstat_TRYAGAIN"]["count"] > 1) == patient
        assert time.monotonic() - started >= 1
    finally:
        source.client.execute_command("CLUSTER SETSLOT", slot, "STABLE")
        wire.client.close()
