"""SeaweedFS, a real S3-compatible server, on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from tests.support.processes import wait_until
from tests.support.redis_servers import free_port

_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}


@contextlib.contextmanager
def s3_server(folder):
    """Give the environment in which AWS's libraries use this server, and look nowhere else."""
    if not (program := shutil.which("weed")):
        pytest.skip("needs SeaweedFS: `make seaweedfs` installs it with micromamba")
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = {}
    while len(set(ports.values())) < len(names):
        ports = {name: free_port() for name in names}
    command = [program, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += [f"-dir={folder}", "-master.volumeSizeLimitMB=64", "-volume.max=50", "-s3.port.iceberg=0"]
    command += ["-master.peers=none", *(f"-{name}={port}" for name, port in ports.items())]
    command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]

    def listens():
        assert server.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", ports["s3.port"]))

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=_CREDENTIALS, cwd=folder) as server,
    ):
        try:
            wait_until(listens, 60)
            yield _CREDENTIALS | {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "no_proxy": "127.0.0.1",
            }
        finally:
            server.kill()
