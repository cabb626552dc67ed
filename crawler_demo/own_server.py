"""A server for one crawl, for when the user has none."""

import contextlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator

from urlseen import Unavailable

# Stops the server once our end of its standard input closes, which even `kill -9` of this process does.
TETHER = '"$@" & exec >/dev/null 2>&1; read -r line; kill $!; wait'


@contextlib.contextmanager
def running(token: str | None) -> Iterator[str]:
    command = [sys.executable, "-m", "urlseen_service", "serve", "--store", "memory"]
    command += ["--host", "127.0.0.1", "--port", "0", "--workers", "1"]
    environment = {**os.environ, "URLSEEN_TOKEN": token} if token else None
    # In a session of its own, so that after Ctrl-C it is still there for the workers' last calls.
    with subprocess.Popen(
        ["sh", "-c", TETHER, "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=environment,
        start_new_session=True,
    ) as server:
        assert server.stdin and server.stdout
        with server.stdin:
            line = ""
            for line in server.stdout:
                if address := re.search(r"http://[\d.]+:\d+", line):
                    break
            else:
                raise Unavailable(f"The urlseen server did not start: {line.strip()}")
            # A pipe that nobody reads would fill up and stall the server.
            threading.Thread(target=server.stdout.read, daemon=True).start()
            yield address[0]
