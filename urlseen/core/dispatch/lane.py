"""One filter's small jobs. Those that arrive while some are being applied go together next."""

import asyncio
import functools
from collections import deque

from urlseen.core.catalog import Catalog
from urlseen.core.dispatch.jobs import Job, apply

GROUP_SIZE = 4000
"""Of URLs, ids and claims. A larger group would gain little, and keep its first caller waiting."""


class Lane:
    def __init__(self, catalog: Catalog, name: str) -> None:
        self._catalog, self._name = catalog, name
        self._waiting: deque[tuple[Job, asyncio.Future[None]]] = deque()
        self._runner: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[None]:
        applied = asyncio.get_running_loop().create_future()
        self._waiting.append((job, applied))
        self._runner = self._runner or asyncio.create_task(self._run())
        return applied

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while group := self._next_group():
                work, failure = functools.partial(apply, list(group)), None
                try:
                    await loop.run_in_executor(None, self._catalog.use, self._name, work)
                except Exception as error:
                    failure = error
                for applied in (future for future in group.values() if not future.done()):
                    if failure:
                        applied.set_exception(failure)
                    else:
                        applied.set_result(None)
        finally:
            self._runner = None

    def _next_group(self) -> dict[Job, asyncio.Future[None]]:
        group, size = {}, 0
        while self._waiting and size < GROUP_SIZE:
            job, applied = self._waiting.popleft()
            group[job], size = applied, size + job.size
        return group
