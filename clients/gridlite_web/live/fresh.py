"""Lets many requests share one look at the master."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Fresh(Generic[Value]):
    """A value that is used again for `reuse` times as long as it took to get, up to `max_age`.

    The first `ignored` seconds do not count, so a value that is quick to get is never old.
    """

    def __init__(
        self,
        fetch: Callable[[], Awaitable[Value]],
        reuse: float = 0,
        max_age: float = 0,
        ignored: float = 0,
    ) -> None:
        self._fetch, self._reuse, self._max_age, self._ignored = fetch, reuse, max_age, ignored
        self._task: asyncio.Future[Value] | None = None
        self._started_at = self._good_until = -math.inf

    async def get(self) -> Value:
        asked_at = time.monotonic()
        while True:
            if (task := self._task) and (
                self._started_at >= asked_at or asked_at < self._good_until
            ):
                return await asyncio.shield(task)
            if task and not task.done():  # it began too early to have what this caller just did
                await asyncio.wait([task])
            else:
                self._started_at = time.monotonic()
                self._task = asyncio.ensure_future(self._run())
                self._task.add_done_callback(lambda done: done.cancelled() or done.exception())

    def expire(self) -> None:
        self._good_until = -math.inf

    async def _run(self) -> Value:
        self.expire()
        value = await self._fetch()
        took = max(0, time.monotonic() - self._started_at - self._ignored)
        self._good_until = self._started_at + min(self._max_age, self._reuse * took)
        return value
