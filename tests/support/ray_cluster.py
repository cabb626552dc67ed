"""A Ray cluster of two nodes that keeps to loopback.

As a program it is the cluster: it prints its address, loses a node for each line that it reads, and ends with
its input.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from unittest import mock

ON_LOOPBACK = {
    # Otherwise Ray finds its address by connecting a socket to a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "disabled",
}
# A lost node is noticed in seconds.
_HEALTH = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


class RayCluster(contextlib.AbstractContextManager):
    """Only the second node has CPUs, so all tasks that are running when it is lost are lost with it."""

    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ON_LOOPBACK,
        )
        self.address = self._process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")

    def replace_node(self):
        """`kill -9` the second node, and add another."""
        print(file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "replaced\n"

    def __exit__(self, *exception):
        self._process.communicate(timeout=60)


def main(folder):
    from ray.cluster_utils import Cluster

    os.environ["RAY_TMPDIR"] = folder
    node = {"resources": {"TPU": 0}, "include_dashboard": False}
    cluster = Cluster(enable_token_auth=False)
    try:
        # See `on_ray._start`.
        with mock.patch("ray._private.node.Node.start_api_server"):
            cluster.add_node(num_cpus=0, _system_config=_HEALTH, **node)
        second = cluster.add_node(num_cpus=2, **node)
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(second, allow_graceful=False)
            second = cluster.add_node(num_cpus=2, **node)
            print("replaced", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        main(scratch)
