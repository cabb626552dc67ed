"""A real nginx that ends TLS before a server."""

import contextlib
import shutil
import socket
import subprocess

import pytest

from tests.support.processes import wait_until
from tests.support.redis_servers import free_port

_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def self_signed(folder):
    """Return the files of a certificate for 127.0.0.1, and of its key."""
    certificate, key = folder / "tls.crt", folder / "tls.key"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


@contextlib.contextmanager
def nginx(folder, locations):
    """Yield the address and the certificate of an nginx whose other settings are its defaults."""
    if not (program := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("needs nginx: `apt install nginx`")
    (certificate, key), port = self_signed(folder), free_port()
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{name}_temp_path {name};" for name in _TEMPORARY)}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
                {locations}
            }}
        }}
    """)
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as process:

        def listens():
            assert process.poll() is None, (folder / "error.log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(listens)
            yield f"https://127.0.0.1:{port}", certificate
        finally:
            process.kill()
