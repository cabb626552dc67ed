"""The C loops against their twin, and the hashes that stored indexes depend on."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.kernel import sanitized
from tests.kernel.test_c_builds import need
from tests.pages import fuzz
from urlseen.pages import PageIndex, _kernel, kernel, twin
from urlseen.stores.sqlite.index import SqliteIndex

SAMPLES = Path(__file__).parents[1] / "samples"
SAMPLE_TEXT = "Straße 12: the café by the old bridge opens at nine, 老桥边的咖啡馆九点开门, 아홉 시, เก้าโมง ★"


def test_the_extension_is_in_use_and_agrees_with_its_twin():
    assert kernel.loops is (twin if os.environ.get("URLSEEN_KERNEL") == "python" else _kernel)
    fuzz.compare(_kernel, 200)


@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's AddressSanitizer")
def test_the_portable_path_agrees_under_sanitizers(tmp_path):
    need("gcc")
    flags = [*sanitized.SANITIZERS, "-D__builtin_cpu_supports(feature)=0"]
    extension = sanitized.build("gcc", "urlseen.pages._kernel", tmp_path, flags)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    env = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}
    command = [sys.executable, "-m", "tests.pages.fuzz", extension, "100"]
    assert subprocess.run(command, env=os.environ | env, cwd=sanitized.ROOT).returncode == 0


def test_arguments_that_would_read_out_of_bounds_are_refused():
    four = np.arange(4, dtype=np.uint32)
    for function, *arguments in [
        (_kernel.band_keys, four, 65, 2),
        (_kernel.shingle_hashes, four, 0, False),
        (_kernel.winnow, b"odd", 1),
        (_kernel.shared_runs, four, four, np.array([5, 0, 1], np.uint32), four, 1, 1),
        (_kernel.shared_runs, four, four, np.array([0, 0, 5], np.uint32), four, 1, 1),
        (_kernel.shared_runs, four, four, np.array([0, 0, 4], np.uint32), four + 9, 1, 1),
    ]:
        with pytest.raises(ValueError, match="out of range"):
            function(*arguments)


def test_the_samples_of_format_1_open_and_match(tmp_path):
    (tmp_path / "index").write_bytes((SAMPLES / "pages-1.sqlite").read_bytes())
    loaded = SqliteIndex(None)
    loaded.load((SAMPLES / "pages-1.chunk").read_bytes())
    for index in (SqliteIndex(tmp_path / "index"), loaded):
        assert PageIndex(index).check("copy", SAMPLE_TEXT).match.similarity == 1
        assert [passage.id for passage in PageIndex(index).passages(SAMPLE_TEXT)] == ["sample"]


def test_a_page_is_stored_today_exactly_as_in_the_sample():
    index = SqliteIndex(None)
    PageIndex(index).seen("sample", SAMPLE_TEXT)
    assert list(index.export()) == [(SAMPLES / "pages-1-with-facts.chunk").read_bytes()]
