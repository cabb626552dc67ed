"""Without the extras, whose packages are hidden from the processes of these tests."""

import gzip
import importlib.metadata
import os
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.product.test_samples import SAMPLES, assert_whole
from tests.support.processes import run

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
A, B, C = (f"https://{host}.example/" for host in "abc")


def needed(requirements, extras=frozenset()):
    for each in map(Requirement, requirements):
        if not each.marker or any(each.marker.evaluate({"extra": x}) for x in {"", *extras}):
            yield canonicalize_name(each.name)
            yield from needed(importlib.metadata.requires(each.name) or (), each.extras)


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    kept = {"urlseen", *needed(PROJECT["dependencies"])}
    modules = importlib.metadata.packages_distributions().items()
    hidden = [module for module, owners in modules if kept.isdisjoint(map(canonicalize_name, owners))]
    assert {"numpy", "scipy", "jinja2"} <= set(hidden)
    folder = tmp_path_factory.mktemp("light")
    (folder / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({hidden}))")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


def test_stored_pages_and_records_are_carried_whole(light, tmp_path, new_store):
    (tmp_path / "first").write_bytes(gzip.decompress((SAMPLES / "default-3.snapshot.gz").read_bytes()))
    redis = new_store("redis")
    for command in (
        ["restore", "first", "--store", "one"],
        ["copy", "one", redis],
        ["snapshot", "second", "--store", redis],
        ["restore", "second", "--store", "two"],
    ):
        result = run(*command, env=light, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    assert_whole(tmp_path / "two", 3, ["default"])


def test_filters_are_merged(light, tmp_path):
    for store, text in (("one", f"{A}\n{B}\n"), ("two", f"{B}\n{C}\n")):
        run("new", "--store", store, "--capacity", 100, input=text, env=light, cwd=tmp_path, check=True)
    run("intersect", "one", "two", "--output", "both", env=light, cwd=tmp_path, check=True)
    assert run(
        "check", "--store", "both", input=f"{A}\n{B}\n{C}\n", env=light, cwd=tmp_path
    ).stdout.split() == [A, C]


@pytest.mark.parametrize("extra", ["pages", "records"])
def test_what_needs_an_extra_names_it(light, serve, new_store, tmp_path, extra):
    (tmp_path / "rows.jsonl").write_text('{"id": "a", "text": "b"}\n')
    result = run(extra, "dedupe", "rows.jsonl", "--output", "kept.jsonl", env=light, cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (
        1,
        1,
    ) and f"urlseen[{extra}]" in result.stderr
    assert f"  {extra} " in run("--help", env=light).stdout

    server = serve("--store", new_store("redis"), "--capacity", 100, env=light)
    assert server.post("/seen", {"urls": [A, A], "enqueue": True})["seen"] == [False, True]
    item = {"text": "b"} if extra == "pages" else {"record": {"name": "b"}}
    status, answer, _ = server.request("POST", f"/{extra}/seen", {"id": "a", **item})
    assert (status, answer["error"]["code"]) == (501, "missing_extra")
    assert "/seen" in server.get("/openapi.json")["paths"] and "<title>" in server.get("/")
