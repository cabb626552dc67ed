"""A crawl that enqueues while its Redis fails over to replicas that lag."""

import time

from tests.support.cluster_faults import cut_off_replica, enqueueing, holder_of_host, let_more_through
from tests.support.processes import wait_until
from tests.support.redis_servers import Cluster, Sentinels
from urlseen import Filter

LAG_SECONDS = 0.5
_SETTINGS = {"capacity": 100_000, "error_rate": 1e-12}


def lost_by_sentinels(option):
    """Return how many URLs were acknowledged, and how many of them are not pending afterwards."""
    with Sentinels() as group:
        return _lost(f"{group.url}&{option}", group.primary, group.replicas, lambda: None)


def lost_by_a_cluster(option):
    """The same, where the primary that fails holds the record of the URLs' host."""
    with Cluster(replicas=True, node_timeout_ms=1500) as cluster:
        with Filter(cluster.url, **_SETTINGS) as seen:
            seen.hosts.set("example.org", max_claims=1000)
        primary = holder_of_host(cluster.primaries, "example.org")
        replica = cluster.replicas[cluster.primaries.index(primary)]

        def give_it_a_replica():
            wait_until(lambda: replica.client.info()["role"] == "master")
            primary.start()

        return _lost(f"{cluster.url}?{option}", primary, [replica], give_it_a_replica)


def _lost(address, primary, replicas, repair):
    with Filter(address, **_SETTINGS) as seen:
        with enqueueing(seen) as acknowledged:
            let_more_through(acknowledged)
            for replica in replicas:
                wait_until(
                    lambda node=replica: node.client.execute_command("DBSIZE") >= primary.client.dbsize()
                )
                cut_off_replica(primary, replica)
            time.sleep(LAG_SECONDS)
            primary.kill()
            for replica in replicas:
                replica.client.config_set("masterauth", "")
            repair()
            let_more_through(acknowledged)
        return len(acknowledged), len(set(acknowledged) - {entry.url for entry in seen.queue.entries()})
