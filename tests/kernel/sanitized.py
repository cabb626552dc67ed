"""Run the fuzzer on builds with ASan and UBSan: `python -m tests.kernel.sanitized [FUZZ OPTIONS]`."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = {
    extension["name"]: [ROOT / source for source in extension["sources"]]
    for extension in tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["ext-modules"]
}
SANITIZERS = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# Compiles the wide paths to the machine's plain instructions, so that their logic runs without AVX-512.
EVERY_PATH = ["-Dtarget(features)=unused", "-D__builtin_cpu_supports(feature)=1", "-Wno-psabi"]


def build(compiler, extension, folder, flags):
    output = Path(folder, f"{extension}.so")
    include = sysconfig.get_paths()["include"]
    command = [compiler, "-shared", "-fPIC", "-isystem", include, *flags, *SOURCES[extension], "-o", output]
    subprocess.run(command, check=True)
    return output


def fuzz(folder, *options):
    kernel = build("gcc", "urlseen_bloom._kernel", folder, SANITIZERS + EVERY_PATH)
    plain = build("gcc", "urlseen.urls.rules._plain", folder, SANITIZERS)
    texts = build("gcc", "urlseen.urls.texts._texts", folder, SANITIZERS)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    # Python's own allocator would hide a read past the end of a small string.
    env = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}
    command = [sys.executable, "-m", "tests.kernel.fuzz", kernel, plain, texts, *options]
    return subprocess.run(command, env=os.environ | env, cwd=ROOT).returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(fuzz(scratch, *sys.argv[1:]))
