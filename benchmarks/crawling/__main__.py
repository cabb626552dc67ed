"""python -m benchmarks.crawling [TABLE…]"""

import sys

from benchmarks.crawling import calls, faults, wall_time

TABLES = {
    "kills": faults.kills,
    "workers": faults.three_workers,
    "time": wall_time.on_loopback,
    "time-2ms": wall_time.with_latency,
    "calls": calls.single_calls,
    "client-cpu": calls.processor_time,
}


def main(names=TABLES):
    if unknown := set(names) - TABLES.keys():
        sys.exit(f"No table is named {', '.join(unknown)}. There are: {', '.join(TABLES)}.")
    for name in names:
        TABLES[name]()


if __name__ == "__main__":
    main(sys.argv[1:] or TABLES)
