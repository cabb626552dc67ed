"""Real Redis servers and clusters."""

import contextlib
import random
import socket
import subprocess
import tempfile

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

    def __init__(self, *flags, program="redis-server"):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory()
        self._command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._command += ["--dir", self._folder.name, *map(str, flags)]
        self.client = redis.Redis.from_url(self.url)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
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


class Cluster(contextlib.ExitStack):
    """Three primaries, each with one replica if asked."""

    def __init__(self, replicas=False, node_timeout_ms=15_000):
        super().__init__()
        self._flags = ["--cluster-enabled", "yes", "--cluster-node-timeout", node_timeout_ms]
        self._flags += ["--repl-diskless-sync-delay", 0, "--cluster-replica-validity-factor", 0]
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
