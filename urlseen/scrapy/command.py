"""The `scrapy` command that this code runs under, if there is one."""

import sys
import traceback

from scrapy.commands import ScrapyCommand

TRIAL_COMMANDS = ("bench", "check", "fetch", "parse", "shell", "view")


def _command() -> ScrapyCommand | None:
    # Scrapy gives components no way to it. The event loop runs inside its `run`, on the main thread.
    for top in sys._current_frames().values():
        for frame, _ in traceback.walk_stack(top):
            found = frame.f_locals.get("self") if frame.f_code.co_name == "run" else None
            if isinstance(found, ScrapyCommand):
                return found
    return None


def is_trial() -> bool:
    """Say whether this is a command such as `scrapy parse`, which would use up pages and store none."""
    trials = {f"scrapy.commands.{name}" for name in TRIAL_COMMANDS}
    return any(kind.__module__ in trials for kind in type(_command()).__mro__)


def exit_with_failure() -> None:
    """Make the command's exit status 1. Scrapy's own is 0, for whatever reason a spider closed."""
    if command := _command():
        command.exitcode = 1
