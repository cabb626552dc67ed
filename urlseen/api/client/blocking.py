"""Carries out plans in the caller's thread."""

import functools
import os
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError, InvalidStateError
from typing import Any

from urlseen.api.client.connections import Connections
from urlseen.api.client.protocol import Join, Merger, Plan, Request, Server, Service, T


class BlockingDriver:
    """Safe to share between threads, and to go on using in a forked child."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._start_afresh()
        _drivers.add(self)

    def _start_afresh(self) -> None:
        self._connections: Connections | None = None
        self._gatherings: dict[Merger, _Gathering] = defaultdict(_Gathering)

    def run(self, plan: Plan[T]) -> T:
        try:
            step = next(plan)
            while True:
                step = plan.send(self._take(step))
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            plan.close()

    def join(self, merger: Merger, call: object) -> Any:
        """Have a call sent. Whichever thread's turn it is sends those of all that are waiting."""
        gathering = self._gatherings[merger]
        answer: Any = _Answer()
        end_turn = functools.partial(gathering.leave, answer)
        try:
            if calls := gathering.join(call, answer):
                plan = merger.send(self._service, calls)
                self._lead(plan, next(plan, None), end_turn, has_company=len(calls) > 1)
                end_turn()
            return answer.result()
        finally:
            # If this thread was interrupted, no other may record its URL and discard the "new".
            answer.cancel()
            end_turn()

    def _lead(
        self,
        plan: Plan[None],
        step: Request | Join | float | None,
        end_turn: Callable[[], None],
        has_company: bool = False,
    ) -> None:
        try:
            while step is not None:
                if not isinstance(step, Request):
                    end_turn()
                step = plan.send(self._take(step))
        except StopIteration:
            pass
        except BaseException:
            # Ctrl-C in this thread is no failure of the others' calls. The request is safe to repeat.
            if has_company:
                threading.Thread(target=self._lead, args=(plan, step, end_turn), daemon=True).start()
            raise

    def _take(self, step: Request | Join | float) -> Any:
        if isinstance(step, Request):
            assert isinstance(self._service, Server)
            connections = self._connections = self._connections or Connections(self._service)
            return connections.ask(step)
        return self.join(*step) if isinstance(step, Join) else time.sleep(step)

    def close(self) -> None:
        if connections := self._connections:
            self._connections = None
            connections.close()


class _Answer:
    """As much of a future as mergers use. One of `concurrent.futures` costs a tenth of a whole call."""

    __slots__ = ("_outcomes", "_unsettled")

    def __init__(self) -> None:
        self._outcomes: list[Any] = []  # The first counts. Appending is atomic.
        self._unsettled = threading.Lock()
        self._unsettled.acquire()

    def done(self) -> bool:
        return bool(self._outcomes)

    def set_result(self, outcome: object) -> None:
        self._outcomes.append(outcome)
        if self._outcomes[0] is not outcome:
            raise InvalidStateError
        self._unsettled.release()

    set_exception = set_result

    def cancel(self) -> None:
        self._outcomes.append(CancelledError)

    def result(self) -> Any:
        self._unsettled.acquire()
        if isinstance(outcome := self._outcomes[0], Exception):
            raise outcome
        return outcome


class _Gathering:
    def __init__(self) -> None:
        self._waiting: list[tuple[Any, Any]] = []
        self._sender: object = None
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)

    def join(self, call: object, answer: _Answer) -> list[tuple[Any, Any]]:
        """Wait until another thread has taken the call, or return all that this one is to send."""
        with self._lock:
            group = self._waiting
            group.append((call, answer))
            while self._waiting is group and self._sender is not None:
                self._changed.wait()
            if self._waiting is not group:
                return []
            self._sender, self._waiting = answer, []
            return group

    def leave(self, answer: object) -> None:
        if self._sender is answer:
            with self._lock:
                self._sender = None
                if self._waiting:
                    self._changed.notify_all()


_drivers: weakref.WeakSet[BlockingDriver] = weakref.WeakSet()


def _part_from_parent() -> None:
    # On a connection shared with its parent, a child would read the parent's answers.
    for driver in _drivers:
        driver.close()
        driver._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)
