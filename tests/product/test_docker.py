"""The commands and variables of the Dockerfile and the Compose file, as plain processes on loopback."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.processes import run
from tests.support.redis_servers import Redis

ROOT = Path(__file__).parent.parent.parent
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
IMAGE_VARIABLES = dict(re.findall(r"^ENV (URLSEEN_\w+)=(.*)", DOCKERFILE, re.MULTILINE))
TOKEN = {"Authorization": "Bearer secret"}
URL = {"url": "https://example.org/"}


@pytest.fixture
def variables(tmp_path):
    def of(service, **changes):
        given = IMAGE_VARIABLES | SERVICES[service]["environment"]
        assert given["URLSEEN_TOKEN"].startswith("${URLSEEN_TOKEN:?")
        assert changes.keys() <= given.keys()
        given |= {"URLSEEN_TOKEN": "secret", "URLSEEN_HOST": "127.0.0.1", **changes}
        return {name: re.sub("^/data", str(tmp_path), value) for name, value in given.items()}

    return of


def python(command, variables):
    assert command[0] == "python"
    env = os.environ | variables
    return subprocess.run([sys.executable, *command[1:]], env=env, cwd=ROOT, capture_output=True, text=True)


def is_healthy(server):
    command = json.loads(re.search(r"^HEALTHCHECK .* CMD (.*)", DOCKERFILE, re.MULTILINE)[1])
    return python(command, {"URLSEEN_PORT": str(server.port)}).returncode == 0


def test_two_servers_share_a_redis_that_outlives_a_restart(needs_redis, serve, variables):
    with Redis(*SERVICES["redis"]["command"][1:]) as redis:
        first, second = (serve(env=variables(x, URLSEEN_STORE=redis.url)) for x in ("first", "second"))
        assert len(first.log.splitlines()) == 1, "a warning of Redis's settings"
        assert first.post("/seen", URL, TOKEN) == {"seen": False}
        redis.kill()
        assert not is_healthy(second)
        redis.start()
        assert is_healthy(second)
        assert second.post("/seen", URL, TOKEN) == {"seen": True}

        demo = python(SERVICES["demo"]["entrypoint"], variables("demo", URLSEEN_SERVER=first.url))
        assert demo.returncode == 0, demo.stderr
        assert second.call("GET", "/stats?filter=demo-sample", headers=TOKEN)["count"] > 1


def test_the_single_server_keeps_everything_in_its_volume(serve, variables, tmp_path):
    server = serve(env=variables("single"))
    assert is_healthy(server)
    assert server.request("POST", "/seen", URL)[0] == 401
    server.post("/seen", URL, TOKEN)
    assert Path(server.post("/snapshots", None, TOKEN)["path"]).is_relative_to(tmp_path)
    assert server.stop() == 0
    assert serve(env=variables("single")).post("/seen", URL, TOKEN) == {"seen": True}


def test_the_image_does_not_start_without_a_token(variables):
    image = variables(
        "single", URLSEEN_TOKEN="", URLSEEN_HOST=IMAGE_VARIABLES["URLSEEN_HOST"], URLSEEN_PORT="0"
    )
    result = run("serve", env=os.environ | image)
    assert result.returncode and "--token" in result.stderr
