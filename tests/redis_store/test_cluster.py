import time

import pytest

from tests.support.cluster_faults import (
    catch_up,
    cut_off_replica,
    enqueue_through_a_failover,
    enqueueing,
    holder,
    holder_of_host,
    let_more_through,
    migrate_a_slot,
)
from tests.support.processes import wait_until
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


def test_claims_and_readiness_go_on_while_a_slot_is_half_moved(serve):
    with Cluster() as cluster:
        server = serve("--store", cluster.url, "--capacity", 10_000)
        server.post("/seen", {"urls": urls(300), "enqueue": True})
        finished = []
        for pattern in ("*:values", "*:inbox", "*:receipts", "*:filter:*"):
            source = holder(cluster.primaries, pattern)
            target = next(node for node in cluster.primaries if node is not source)
            for _ in migrate_a_slot(cluster, source, target, pattern, spared_host="example.org"):
                claims = server.post("/claim", {"limit": 10})["claims"]
                assert server.post("/done", {"ids": [claim["id"] for claim in claims]})["done"] == 10
                finished += [claim["url"] for claim in claims]
                assert server.get("/readyz")
                assert server.get("/stats")["queue"]["done"] == len(finished)
                assert all(server.post("/check", {"urls": urls(300)})["seen"])
        rest = server.post("/claim", {"limit": 300})["claims"]
        assert sorted(finished + [claim["url"] for claim in rest]) == sorted(urls(300))


def test_when_the_node_with_a_hosts_record_fails_every_url_is_fetched_or_new_again(serve):
    with Cluster(replicas=True, node_timeout_ms=1000) as cluster:
        server = serve(
            "--store", f"{cluster.url}?wait_replicas=0", "--capacity", 10_000, "--error-rate", 1e-9
        )
        fetched = set()

        def claim(limit):
            return server.post("/claim", {"limit": limit, "lease_seconds": 2})

        def finish(claims):
            server.post("/done", {"ids": [each["id"] for each in claims]})
            fetched.update(each["url"] for each in claims)

        server.call("PUT", "/hosts/paused.example", {"paused": True})
        server.post("/seen", {"urls": urls(400) + urls(5, host="paused.example"), "enqueue": True})
        home = holder_of_host(cluster.primaries, "example.org")
        claim(20)  # Their worker dies.
        catch_up(home)
        cut_off_replica(home, cluster.replicas[cluster.primaries.index(home)])
        server.post("/seen", {"urls": urls(900, 400), "enqueue": True})
        finish(claim(500)["claims"])
        held_through_it = claim(20)["claims"]
        home.kill()
        wait_until(lambda: server.request("GET", "/readyz")[0] == 200)

        finish(held_through_it)
        while (answer := claim(200))["unfinished"]:
            finish(answer["claims"])
        missed = [url for url in urls(1300) if url not in fetched]
        assert not any(server.post("/check", {"urls": missed})["seen"])
        # Only those that the dead node's own shards took after its replica was cut off.
        assert set(missed) < set(urls(900, 400))
        assert 0 < len(missed) < 400
        assert server.get("/hosts/paused.example")["held"] == 5
