"""Real Redis servers and clusters."""

import contextlib
import random
import socket
import subprocess
import tempfile
from pathlib import Path

import redis

from tests.support.processes import wait_until

SLOTS = 16384


def free_port():
    """Return a port below the kernel's ephemeral range, so that no outgoing connection takes it meanwhile."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Redis:
    """`redis-server FLAGS`, without persistence unless the flags turn it on."""

    def __init__(self, *flags, program="redis-server", config=""):
        self._folder = tempfile.TemporaryDirectory()
        config_file = Path(self._folder.name, "redis.conf")
        config_file.write_text(config)
        self._command = [program, config_file, "--bind", "127.0.0.1", "--dir", self._folder.name]
        self._command += [*([] if "--sentinel" in flags else ["--save", ""]), *map(str, flags)]
        self.start(free_port())

    def start(self, new_port=None):
        if new_port:
            self.port, self.url = new_port, f"redis://127.0.0.1:{new_port}"
            self.client = redis.Redis.from_url(self.url)
        self.process = subprocess.Popen([*self._command, "--port", str(self.port)], stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self.client.close()
        self._folder.cleanup()


class Replicated(contextlib.ExitStack):
    """A primary and its replicas, which are in step with it."""

    def __init__(self, *flags, replicas=1):
        super().__init__()
        flags += ("--repl-diskless-sync-delay", 0)
        self.primary = self.enter_context(Redis(*flags))
        follow = ("--replicaof", "127.0.0.1", self.primary.port)
        self.replicas = [self.enter_context(Redis(*flags, *follow)) for _ in range(replicas)]
        self.catch_up()

    def catch_up(self):
        def all_follow():
            return self.primary.client.pipeline(False).incr("beat").wait(len(self.replicas), 100).execute()[1]

        wait_until(lambda: all_follow() == len(self.replicas))


class Sentinels(Replicated):
    """A primary named `main` with two replicas, and three Sentinels that ask for a password."""

    def __init__(self):
        super().__init__(replicas=2)
        config = f"""
            requirepass watch/word
            sentinel monitor main 127.0.0.1 {self.primary.port} 2
            sentinel down-after-milliseconds main 1500
            sentinel failover-timeout main 4000
        """
        self.sentinels = [self.enter_context(Redis("--sentinel", config=config)) for _ in range(3)]
        for sentinel in self.sentinels:
            sentinel.client = redis.Redis(port=sentinel.port, password="watch/word", protocol=2)
        wait_until(lambda: all(map(self._knows_everyone, self.sentinels)))
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/main?sentinel_password=watch%2Fword"

    @staticmethod
    def _knows_everyone(sentinel):
        state = sentinel.client.sentinel_masters()["main"]
        return state["num-slaves"] == state["num-other-sentinels"] == 2


class Cluster(contextlib.ExitStack):
    """Three primaries, each with one replica if asked."""

    def __init__(self, *flags, replicas=False, node_timeout_ms=15_000):
        super().__init__()
        self._flags = ["--cluster-enabled", "yes", "--cluster-node-timeout", node_timeout_ms]
        self._flags += ["--repl-diskless-sync-delay", 0, "--cluster-replica-validity-factor", 0, *flags]
        self.primaries = []
        for number in range(3):
            node = self._join()
            node.client.execute_command("CLUSTER SET-CONFIG-EPOCH", number + 1)
            node.client.execute_command(
                "CLUSTER ADDSLOTSRANGE", SLOTS * number // 3, SLOTS * (number + 1) // 3 - 1
            )
            self.primaries.append(node)
        self.replicas = [self._join() for _ in self.primaries] if replicas else []
        nodes = self.primaries + self.replicas
        for number, node in enumerate(nodes):
            for other in nodes[:number]:
                node.client.execute_command("CLUSTER MEET", "127.0.0.1", other.port, other.bus_port)
        wait_until(lambda: all(self._is_ready(node, len(nodes)) for node in nodes))
        for replica, primary in zip(self.replicas, self.primaries, strict=False):
            replica.client.execute_command("CLUSTER REPLICATE", primary.id)
        for replica in self.replicas:
            wait_until(lambda node=replica: node.client.info()["master_link_status"] == "up")
        self.url = "redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in self.primaries)

    def _join(self):
        bus_port = free_port()
        node = self.enter_context(Redis(*self._flags, "--cluster-port", bus_port))
        node.bus_port = bus_port
        node.id = node.client.execute_command("CLUSTER MYID").decode()
        return node

    @staticmethod
    def _is_ready(node, size):
        info = node.client.execute_command("CLUSTER INFO")
        return info["cluster_state"] == "ok" and int(info["cluster_known_nodes"]) == size
