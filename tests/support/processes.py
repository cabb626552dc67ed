"""A real `urlseen serve` process, and the `urlseen` command."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

URLSEEN = [sys.executable, "-m", "urlseen_service"]


def wait_until(condition, seconds=30.0):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.02)
    return result


def run(*arguments, **options):
    """Run the `urlseen` command to its end."""
    options = {"capture_output": True, "text": True, "timeout": 120, **options}
    return subprocess.run([*URLSEEN, *map(str, arguments)], **options)


class Server:
    """`urlseen serve FLAGS` on a free port, which it keeps across `kill()` and `start()`."""

    def __init__(self, *flags, env=None, cwd=None):
        self.flags = [str(flag) for flag in flags]
        self.env = {**os.environ, **(env or {})}
        self.port = 0
        self._scratch = tempfile.TemporaryDirectory()
        self._log = Path(self._scratch.name, "log")
        self._cwd = cwd or self._scratch.name
        self.start()

    def start(self):
        with self._log.open("w") as log:
            command = [*URLSEEN, "serve", "--port", str(self.port), *self.flags]
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=self.env, cwd=self._cwd, start_new_session=True
            )

        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"http://\S+?:(\d+)", self.log)

        self.port = int(wait_until(address)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self._log.read_text()

    def kill(self):
        """`kill -9` the server and its workers."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def request(self, method, path, body=None, headers=None):
        """Return the status, the body (parsed if it is JSON) and the headers of one request."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
            connection.request(method, path, data, headers or {})
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        is_json = content and "json" in reply.headers.get("Content-Type", "")
        return reply.status, json.loads(content) if is_json else content.decode(), reply.headers

    def call(self, method, path, body=None, headers=None):
        """Return the body of a request that must succeed."""
        status, answer, _ = self.request(method, path, body, headers)
        assert status < 300, (status, answer)
        return answer

    def get(self, path):
        return self.call("GET", path)

    def post(self, path, body=None, headers=None):
        return self.call("POST", path, body, headers)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self._scratch.cleanup()
