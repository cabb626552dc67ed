"""The package as users install it: built from its source archive, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
SOURCES = ("urlseen", "bloom", "service")
LEFTOVERS = shutil.ignore_patterns("*.so", "__pycache__", "*.egg-info")
WITHOUT_EDITABLE = (
    "import sys; sys.meta_path[:] = [x for x in sys.meta_path if 'editable' not in x.__module__]"
)
WHERE = "import urlseen, urlseen_bloom, urlseen_service as s; print(urlseen, urlseen_bloom, s, sep='\\n')"


def build(kind, folder, **variables):
    code = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return next((folder / "dist").iterdir())


@pytest.fixture(scope="module")
def source_archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name, ignore=LEFTOVERS)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return build("sdist", folder)


@pytest.mark.parametrize(
    ("variables", "kernel"), [({}, "c"), ({"CC": "false"}, "python")], ids=["c", "python"]
)
def test_the_wheel_serves_with_or_without_a_compiler(source_archive, tmp_path, serve, variables, kernel):
    subprocess.run(["tar", "-xf", source_archive, "--strip-components=1"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(build("wheel", tmp_path, **variables)) as wheel:
        wheel.extractall(installed := tmp_path / "installed")
        names = set(wheel.namelist())
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {
        "urlseen",
        "urlseen_bloom",
        "urlseen_service",
    }
    for folder in (ROOT / "urlseen", ROOT / "bloom/urlseen_bloom", ROOT / "service/urlseen_service"):
        files = (x for x in folder.rglob("*.*") if x.suffix not in (".so", ".pyc"))
        assert {str(x.relative_to(folder.parent)) for x in files} <= names

    extensions = sum(name.endswith(".c") for name in names)
    assert sum(name.endswith(".so") for name in names) == (extensions if kernel == "c" else 0)

    # The editable install would lend the checkout's extensions to a wheel that has none.
    (installed / "sitecustomize.py").write_text(WITHOUT_EDITABLE)
    env = {"PYTHONPATH": str(installed)}
    where = subprocess.check_output([sys.executable, "-P", "-c", WHERE], env=os.environ | env, text=True)
    assert where.count(str(installed)) == 3
    server = serve("--capacity", 100, env=env)
    assert server.get("/stats")["kernel"] == kernel
    urls = ["https://example.org/a", "https://EXAMPLE.org/a#top"]
    assert server.post("/seen", {"urls": urls, "enqueue": True})["seen"] == [False, True]
    pages = [{"id": id, "text": " ".join(map(str, range(100)))} for id in "ab"]
    assert [x["seen"] for x in server.post("/pages/seen", {"pages": pages})["results"]] == [False, True]
    assert "<title>" in server.get("/")
