"""What a load test runs against: a server of its own, and a filter of its own."""

import contextlib
import logging
import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator

from urlseen import Client, Unavailable, UrlseenError
from urlseen.core.settings import Options

log = logging.getLogger("urlseen")

# Any other of our variables could point the server at a real store.
_INHERITED = ("URLSEEN_KERNEL", "URLSEEN_VECTORS")


@contextlib.contextmanager
def own_server() -> Iterator[str]:
    """Run `urlseen serve` on a temporary folder and a free port, and yield its address."""
    env = {name: x for name, x in os.environ.items() if not name.startswith("URLSEEN_") or name in _INHERITED}
    with tempfile.TemporaryDirectory(prefix="urlseen-loadtest-") as folder:
        command = [sys.executable, "-P", "-m", "urlseen_service", "serve", "--store", folder, "--port", "0"]
        # Its own session, so that Ctrl-C leaves it up until we have cleaned up.
        server = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True, start_new_session=True)
        assert server.stderr is not None
        try:
            line = "it said nothing"
            for line in server.stderr:
                if address := re.search(r"serving (http://\S+)", line):
                    break
            else:
                raise Unavailable(f"the load test's own server did not start: {line.strip()}")
            threading.Thread(target=sys.stderr.writelines, args=(server.stderr,), daemon=True).start()
            yield address[1]
        finally:
            server.kill()  # Its folder is about to go, so there is nothing to sync.
            server.wait()


def scratch_name() -> str:
    return f"loadtest-{secrets.token_hex(6)}"


@contextlib.contextmanager
def scratch_filter(client: Client, name: str, settings: Options) -> Iterator[None]:
    """Create the client's filter, and delete it however the block ends."""
    client.create(**settings)
    try:
        yield
    finally:
        try:
            client.delete()
        except UrlseenError as error:
            log.warning("%s Remove the scratch filter later with DELETE /filters/%s.", error, name)
