"""Runs a `urlseen` command many times, with Ctrl-C each time at another point where a lock was just taken.

Usage: python interrupting.py RUNS ARGUMENT…. It prints each run's exit status.
"""

import faulthandler
import itertools
import os
import random
import signal
import sys

from click.testing import CliRunner

from urlseen_service.cli.main import main


def run(arguments, interrupt_at):
    """Return the exit status, and how many points were passed."""
    points = itertools.count()

    def watch(frame, event, function):
        took_lock = event == "c_return" and function.__name__ in ("acquire", "__enter__")
        if took_lock and "importlib" not in frame.f_code.co_filename and next(points) == interrupt_at:
            signal.raise_signal(signal.SIGINT)

    faulthandler.dump_traceback_later(20, exit=True, file=sys.__stderr__)
    sys.setprofile(watch)
    try:
        return CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code, next(points)
    finally:
        sys.setprofile(None)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runs, *arguments = sys.argv[1:]
    run(arguments, None)  # The first run also imports.
    # The last points are left out, since threads make their number vary.
    for point in random.Random(0).choices(range(run(arguments, None)[1] * 2 // 3), k=int(runs)):
        os.write(1, b"%d\n" % run(arguments, point)[0])
