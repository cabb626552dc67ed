"""Schemathesis against a running server."""

import subprocess
import sys

SERVER_FLAGS = ("--capacity", 100, "--max-total-size", "50MB")
_CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# 507 is how a cap on filters answers. A claim must not wait, and the filter in use must stay.
_SETTINGS = """
[checks.not_a_server_error]
expected-statuses = ["2xx", "4xx", 507]

[[operations]]
include-path = "/claim"
parameters = { "body.wait_seconds" = 0 }
phases.coverage.enabled = false

[[operations]]
include-path = "/exchange"
parameters = { "body.claim.wait_seconds" = 0 }
phases.coverage.enabled = false

[[operations]]
include-method = "DELETE"
parameters = { name = "absent" }
"""


def send(server, folder, examples, phases):
    (folder / "schemathesis.toml").write_text(_SETTINGS)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += ["--checks", _CHECKS, "--seed", "1", "--max-examples", str(examples), "--phases", phases]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)
