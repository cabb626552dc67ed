import time

import pytest

from tests.support.cluster_faults import cut_off_replica, enqueueing, let_more_through, migrate_a_slot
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
    with (
        Cluster(replicas=True, node_timeout_ms=1000) as cluster,
        Filter(cluster.url, capacity=300, error_rate=1e-9) as seen,
    ):
        pairs = zip(cluster.primaries, cluster.replicas, strict=True)
        primary, replica = next(x for x in pairs if bool(x[0].client.keys("*:filter:*")) == holds_manifest)
        with enqueueing(seen) as sent:
            let_more_through(sent)
            primary.client.wait(1, 5000)
            cut_off_replica(primary, replica)
            while len(sent) < 1500:  # The filter grows meanwhile, so the replica lacks whole layers too.
                let_more_through(sent)
            primary.kill()
            let_more_through(sent)
        pending = {entry.url for entry in seen.queue.entries()}
        lost = [url for url in sent if url not in pending]
        assert lost
        assert not any(seen.check_many(lost))
        assert not any(seen.enqueue(lost))
