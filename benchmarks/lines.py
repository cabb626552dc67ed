"""`urlseen new` on two million lines, beside awk."""

import functools
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import publish, seconds, spread, take_turns
from benchmarks.workload import batches, ratio
from tests.support.processes import URLSEEN

ROUNDS = 5
FIRST_OF_EACH = "!s[$0]++"
OURS = "`urlseen new`"


def write_list(path: Path, count: int) -> None:
    with path.open("w") as file:
        for batch in batches(count):
            file.write("\n".join([*batch, ""]))


def main(count: int = 2_000_000) -> None:
    commands = {f"`{awk}`": [awk, FIRST_OF_EACH] for awk in ("gawk", "mawk") if shutil.which(awk)}
    peers = list(commands)
    commands |= {OURS: [*URLSEEN, "new"], "`urlseen new --rules none`": [*URLSEEN, "new", "--rules", "none"]}
    peaks, printed = defaultdict(list), {}
    with tempfile.TemporaryDirectory() as scratch:
        write_list(given := Path(scratch, "list"), count)

        def run(name: str) -> float:
            with tempfile.TemporaryDirectory() as folder, Path(folder, "out").open("w+b") as out:
                # GNU time, because a child's own peak would count this process's memory before the exec.
                command = ["time", "--format=%M", "--output=peak", *commands[name], given]
                options = {"cwd": folder, "stdout": out, "stderr": subprocess.DEVNULL, "check": True}
                spent = seconds(lambda: subprocess.run(command, **options))
                peaks[name].append(int(Path(folder, "peak").read_text()) * 1024 / 1e6)
                out.seek(0)
                printed[name] = sum(piece.count(b"\n") for piece in iter(lambda: out.read(1 << 20), b""))
            return spent

        times = take_turns({name: functools.partial(run, name) for name in commands}, ROUNDS)
    publish(
        "lines",
        ["command", "seconds", "peak memory, MB", "lines printed", *(f"speed over {x}" for x in peers)],
        [
            [name, spread(times[name], ".2f"), f"{max(peaks[name]):,.0f}", f"{printed[name]:,}"]
            + [f"{ratio(times[peer], times[name]):.2f}×" for peer in peers]
            for name in commands
        ],
    )
