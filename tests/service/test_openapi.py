import re
import subprocess
import sys
from pathlib import Path

from urlseen_service.app import all_routes


def test_the_description_and_the_manual_have_every_route(server):
    described = {
        (method.upper(), path)
        for path, methods in server.get("/openapi.json")["paths"].items()
        for method in methods
    }
    assert described == {(route.method, route.path) for route in all_routes()}
    manual = (Path(__file__).parent.parent.parent / "docs/http.md").read_text()
    assert {
        (method, path.replace("NAME", "{name}"))
        for method, path in re.findall(r"`(GET|POST|PUT|DELETE) (/[^ `?]*)`", manual)
    } == described


def test_generated_requests_get_no_500_and_no_answer_outside_the_schema(serve, tmp_path):
    server = serve("--capacity", 100, "--max-total-size", "50MB")
    # 507 is how a cap on filters answers, and a claim that waits would only make this slow.
    (tmp_path / "schemathesis.toml").write_text(
        '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "4xx", 507]\n'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        "--checks",
        checks,
    ]
    command += [
        "--seed",
        "1",
        "--max-examples",
        "12",
        "--phases",
        "fuzzing",
        "--exclude-path",
        "/claim",
        "--exclude-method",
        "DELETE",
    ]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + server.log
