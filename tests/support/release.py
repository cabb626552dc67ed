"""Runs an earlier release of urlseen, taken from this repository's history."""

import io
import os
import subprocess
import tarfile

import pytest

from tests.support.crawls import ROOT

FIRST_RELEASE = "62ae355"


def environment_of(commit, folder):
    """Return the environment in which `python -P` imports that commit's packages, without their C."""
    command = ["git", "-C", ROOT, "archive", commit, "urlseen", "bloom", "service"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that has the commit {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    paths = [folder, folder / "bloom", folder / "service"]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "URLSEEN_KERNEL": "python"}
