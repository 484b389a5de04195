"""What the routes have to work with, and the work that goes on between requests."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite_web.errors import TooManyRequests
from gridlite_web.live.cluster import LiveCluster
from gridlite_web.live.jobs import LiveJobs
from gridlite_web.live.reports import Reports
from gridlite_web.live.usage import LiveUsage
from gridlite_web.master import Master
from gridlite_web.settings import Settings
from gridlite_web.users.pool import Workers

log = logging.getLogger(__name__)

RETRY_SECONDS = 2


class Allowance:
    """How many of something each user may have at once, and all of them together."""

    def __init__(self, noun: str, for_each: int, in_all: int) -> None:
        self._noun, self._for_each, self._in_all = noun, for_each, in_all
        self._used = Counter[str]()

    def check(self, user: str) -> None:
        if self._used[user] >= self._for_each:
            raise TooManyRequests(f"you have {self._for_each} {self._noun}, which is the limit")
        if self._used.total() >= self._in_all:
            raise TooManyRequests(f"the server has {self._in_all} {self._noun}, which is the limit")

    @contextlib.contextmanager
    def taken(self, user: str) -> Iterator[None]:
        self.check(user)
        self._used[user] += 1
        try:
            yield
        finally:
            self._used[user] -= 1
            if not self._used[user]:
                del self._used[user]


class Service:
    def __init__(self, cell: Cell, settings: Settings, workers: Workers) -> None:
        self.settings, self.workers = settings, workers
        self.master = Master(cell)
        self.jobs = LiveJobs(self.master)
        self.cluster = LiveCluster(self.master, self.jobs)
        self.usage = LiveUsage(self.master)
        self.reports = Reports(workers)
        self.requests = Allowance("requests under way", 200, 2000)
        self.streams = Allowance("streams of events", 64, 500)
        self.uploads = Allowance("large requests under way", 4, 16)
        self.stopping = asyncio.Event()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        steps = self.cluster.take_sample, self.usage.take_sample, self.jobs.work_in_background
        tasks = [asyncio.create_task(_repeat(step)) for step in (*steps, self._end_idle_workers)]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def _end_idle_workers(self) -> float:
        self.workers.end_idle()
        return 5


async def _repeat(step: Callable[[], Awaitable[float]]) -> None:
    """Each step returns the seconds until the next."""
    while True:
        pause: float = RETRY_SECONDS
        try:
            pause = await step()
        except Refusal as refusal:  # the requests of users get the same error, and show it
            log.debug("%s", refusal.message)
        except Exception:
            log.exception("internal error")
        await asyncio.sleep(pause)
