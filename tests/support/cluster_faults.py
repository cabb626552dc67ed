"""What happens to a Cluster while it is in use."""

import contextlib
import threading

from redis.crc import key_slot

from tests.support.processes import wait_until
from tests.support.redis_servers import Cluster
from tests.support.urls import urls
from urlseen import Filter, Unavailable


@contextlib.contextmanager
def enqueueing(seen):
    """Enqueue batches in the background, retrying through outages. Yields the list of URLs sent so far."""
    sent, stop, errors = [], threading.Event(), []

    def attempt(batch):
        with contextlib.suppress(Unavailable):
            return seen.enqueue(batch)

    def work():
        try:
            while not stop.is_set():
                batch = urls(40, len(sent))
                wait_until(lambda batch=batch: attempt(batch))
                sent.extend(batch)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()
    assert not errors


def let_more_through(sent):
    before = len(sent)
    wait_until(lambda: len(sent) >= before + 120)


def holder(nodes, pattern):
    return next(node for node in nodes if node.client.keys(pattern))


def holder_of_host(nodes, host):
    record = f"h{host}\0"
    return next(x for x in nodes if any(x.client.hexists(key, record) for key in x.client.keys("*:values")))


def migrate_a_slot(cluster, source, target, pattern="*:bits:*", spared_host=""):
    """Move the slot of one of the source's keys, a key at a time."""
    homes = [key for key in source.client.keys("*:values") if source.client.hexists(key, f"h{spared_host}\0")]
    slots = [key_slot(key) for key in source.client.keys(pattern)]
    slot = min(slots, key=list(map(key_slot, homes)).count)
    target.client.execute_command("CLUSTER SETSLOT", slot, "IMPORTING", source.id)
    source.client.execute_command("CLUSTER SETSLOT", slot, "MIGRATING", target.id)
    while keys := source.client.execute_command("CLUSTER GETKEYSINSLOT", slot, 1):
        source.client.migrate("127.0.0.1", target.port, keys, 0, 5000)
        yield
    for node in dict.fromkeys([target, source, *cluster.primaries]):
        node.client.execute_command("CLUSTER SETSLOT", slot, "NODE", target.id)


def cut_off_replica(primary, replica):
    replica.client.config_set("masterauth", "wrong")
    primary.client.execute_command("CLIENT", "KILL", "TYPE", "replica")


def catch_up(primary):
    wait_until(lambda: primary.client.pipeline(False).publish("beat", "").wait(1, 100).execute()[1])


def enqueue_through_a_failover(holds_manifest):
    """Kill a primary whose replica lags. Return how many URLs are then pending, new again, and only seen."""
    with (
        Cluster(replicas=True, node_timeout_ms=1000) as cluster,
        Filter(f"{cluster.url}?wait_replicas=0", capacity=300, error_rate=1e-9) as seen,
    ):
        pairs = zip(cluster.primaries, cluster.replicas, strict=True)
        primary, replica = next(x for x in pairs if bool(x[0].client.keys("*:filter:*")) == holds_manifest)
        with enqueueing(seen) as sent:
            let_more_through(sent)
            wait_until(lambda: replica.client.execute_command("DBSIZE") >= primary.client.dbsize())
            cut_off_replica(primary, replica)
            enough = 4 * len(sent) + 1000  # The filter grows meanwhile, so the replica lacks whole layers.
            while len(sent) < enough:
                let_more_through(sent)
            primary.kill()
            let_more_through(sent)
        pending = {entry.url for entry in seen.queue.entries()}
        new_again = seen.check_many(sent).count(False)
        return len(pending), new_again, seen.enqueue([url for url in sent if url not in pending]).count(True)
