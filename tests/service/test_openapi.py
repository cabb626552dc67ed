import re
from pathlib import Path

from tests.support import generated_requests
from urlseen_service.http.app import all_routes


def test_the_description_and_the_manual_have_every_route(server):
    described = {
        (method.upper(), path)
        for path, methods in server.get("/openapi.json")["paths"].items()
        for method in methods
    }
    assert described == {(route.method, route.path) for route in all_routes()}
    manual = (Path(__file__).parent.parent.parent / "docs/http.md").read_text()
    assert {
        (method, path.replace("NAME", "{name}").replace("HOST", "{host}"))
        for method, path in re.findall(r"`(GET|POST|PUT|DELETE) (/[^ `?]*)`", manual)
    } == described


def test_generated_requests_get_no_500_and_no_answer_outside_the_schema(serve, tmp_path):
    server = serve(*generated_requests.SERVER_FLAGS)
    result = generated_requests.send(server, tmp_path, examples=12, phases="fuzzing")
    assert result.returncode == 0, result.stdout + server.log
