import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import examples
from tests.support.redis_servers import Redis

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SERVER, REDIS = "http://127.0.0.1:8080", "redis://127.0.0.1:6379"


def name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [x for x in PAGES if examples.blocks(x.read_text())], ids=name)
def test_the_examples_run(page, serve, request, tmp_path):
    text = page.read_text()
    code = "".join(code for _, code in examples.blocks(text))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with contextlib.ExitStack() as stack:
        if SERVER in code:
            text = text.replace(SERVER, serve().url)
        if REDIS in code:
            request.getfixturevalue("needs_redis")
            text = text.replace(REDIS, stack.enter_context(Redis()).url)
        result = subprocess.run(
            [sys.executable, "-P", examples.__file__],
            input=text,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=environment,
            timeout=240,
        )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere_and_tables_are_filled(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings], path
    assert not re.findall(r"<!-- table (\S+) -->\n<!-- end -->", page.read_text())
