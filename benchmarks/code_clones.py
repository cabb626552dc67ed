"""Copied code, beside copydetect: how well copies are ranked, and the time for 1,000 files."""

import gzip
import io
import json
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from copydetect import CodeFingerprint, compare_files, defaults

from benchmarks.harness import data_folder, publish
from urlseen import Page
from urlseen.pages import compare

FILES, LARGEST_BYTES, RENAMING = 1000, 20_000, 2
PEER = "import sys, copydetect; copydetect.CopyDetector([sys.argv[1]], extensions=['py'], silent=True).run()"


def ours(text: str, original: str) -> float:
    return compare(Page("copy.java", text), Page("original.java", original), code=True).similarity


def copydetects(text: str, original: str) -> float:
    k = defaults.NOISE_THRESHOLD
    window = defaults.GUARANTEE_THRESHOLD - k + 1
    files = (CodeFingerprint("a.java", k, window, fp=io.StringIO(each)) for each in (text, original))
    return statistics.mean(compare_files(*files)[1])


def auc(copies: list[float], others: list[float]) -> float:
    return statistics.mean((copy > other) + (copy == other) / 2 for copy in copies for other in others)


def ranking(score, rows: list[dict]) -> list[str]:
    originals = {row["task"]: row["text"] for row in rows if row["label"] == "original"}
    scored = [(row, score(row["text"], originals[row["task"]])) for row in rows if row["label"] != "original"]
    others = [figure for row, figure in scored if not row["level"]]
    renamed = [figure for row, figure in scored if row["level"] == RENAMING]
    return [f"{auc(copies, others):.3f}" for copies in (renamed, [x for row, x in scored if row["level"]])]


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    with gzip.open(data_folder() / "code/irplag.jsonl.gz") as lines:
        rows = [json.loads(line) for line in lines]
    installed = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
    sources = [path for path in installed if 1000 < path.stat().st_size < LARGEST_BYTES]
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(sources[:: len(sources) // FILES][:FILES]):
            shutil.copy(path, f"{folder}/{number}.py")
        own = seconds("-m", "urlseen_service", "pages", "passages", folder, "--code", "--workers", 1)
        peer = seconds("-c", PEER, folder)
    table = [
        ["urlseen", *ranking(ours, rows), f"{own:.1f}", f"{peer / own:.1f}×"],
        ["copydetect", *ranking(copydetects, rows), f"{peer:.1f}", "1.0×"],
    ]
    publish("code-clones", ["", "AUC, renamed", "AUC, all copies", "1,000 files, s", "speed"], table)
