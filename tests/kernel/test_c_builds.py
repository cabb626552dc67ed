import shutil
import sys

import pytest

from tests.kernel import sanitized


def need(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("extension", sanitized.SOURCES)
def test_builds_without_a_warning(compiler, extension, tmp_path):
    need(compiler)
    # Python's symbols are found when the extension is loaded; macOS's linker has to be told.
    linking = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    flags = ["-O3", "-Wall", "-Wextra", "-Werror", *linking]
    assert sanitized.build(compiler, extension, tmp_path, flags).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's AddressSanitizer")
def test_agrees_with_the_twins_under_sanitizers(tmp_path, capfd):
    need("gcc")
    assert sanitized.fuzz(tmp_path, "--rounds", "20") == 0
    assert "agree" in capfd.readouterr().out
