"""Moving a queue of an earlier version over, in steps that each survive `kill -9`."""

import logging
import time
from collections.abc import Callable

from urlseen.core.queue import admitting, upkeep
from urlseen.core.queue.steps import Queue
from urlseen.stores.base import OldQueue, Saved

log = logging.getLogger("urlseen")

_TOLD_EVERY_SECONDS = 2


def run(queue: Queue, old: OldQueue, name: str, should_stop: Callable[[], bool] = bool) -> bool:
    """Say whether it is finished."""

    def take(saved: Saved) -> None:
        admitting.add_to_lists(queue, saved.blocks)
        admitting.adopt_hosts(queue, saved.hosts)
        admitting.admit(queue, saved.arrivals)

    log.info("filter %r: upgrading its queue, with %d URLs left", name, old.left())
    told_at = time.monotonic()
    while old.move_some(take):
        admitting.take_leftovers(queue)
        if should_stop():
            return False
        if time.monotonic() > told_at + _TOLD_EVERY_SECONDS:
            # A warning, so that a command or a program that has set up no logging shows it too.
            log.warning("filter %r: upgrading its queue, with %d URLs left", name, old.left())
            told_at = time.monotonic()
        queue.data.let_others_in()
    admitting.take_leftovers(queue)
    upkeep.place_all(queue)
    log.info("filter %r: its queue is upgraded", name)
    return True
