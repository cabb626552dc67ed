import time

import pytest

from tests.support.cluster_faults import (
    enqueue_through_a_failover,
    enqueueing,
    let_more_through,
    migrate_a_slot,
)
from tests.support.redis_servers import Cluster
from tests.support.urls import urls
from urlseen import Filter

pytestmark = pytest.mark.usefixtures("needs_redis")


def test_shards_are_even_and_survive_a_migration_under_load():
    with Cluster() as cluster, Filter(cluster.url, capacity=1000, error_rate=1e-9) as seen:
        assert all(19 <= len(node.client.keys("*:bits:*")) <= 21 for node in cluster.primaries)
        plain = []
        with enqueueing(seen) as sent:
            let_more_through(sent)
            for source, target in (cluster.primaries[:2], cluster.primaries[1:]):
                for _ in migrate_a_slot(cluster, source, target):
                    plain += (batch := urls(200, len(plain), host="plain.example"))
                    assert not any(seen.seen_many(batch))
                    time.sleep(0.01)
            let_more_through(sent)
        with Filter(cluster.url) as fresh:
            assert all(fresh.check_many(sent + plain))
            assert sorted(entry.url for entry in fresh.queue.entries()) == sorted(sent)


@pytest.mark.parametrize("holds_manifest", [False, True])
def test_after_a_failover_to_a_lagging_replica_every_url_is_pending_or_new(holds_manifest):
    pending, new_again, only_seen = enqueue_through_a_failover(holds_manifest)
    assert pending > new_again > 0
    assert only_seen == 0
