"""python -m benchmarks.operating [PART…]"""

import importlib
import sys

PARTS = ("live_copies", "snapshot_cost", "forgetting", "generated_requests", "soak")

for part in sys.argv[1:] or PARTS:
    importlib.import_module(f"benchmarks.operating.{part}").main()
