"""The service beside its peers. Each part is also a command: `python -m benchmarks.http_speed single`."""

import importlib
from collections.abc import Sequence

PARTS = ("batches", "single", "fairness", "memory")


def main(parts: Sequence[str] = PARTS) -> None:
    for part in parts:
        importlib.import_module(f"{__name__}.{part}").main()
