"""Keeps the index of jobs in step with the master, by asking only for what has changed."""

import asyncio
import math
import secrets
import time

from gridlite.gdi.messages.overview import (
    LIST_ENDED_JOBS,
    LIST_JOB_CHANGES,
    SUMMARISE_JOBS,
    ChangeCursor,
    JobSummary,
    ListEndedJobs,
    ListJobChanges,
    SummariseJobs,
)
from gridlite_web.live.fresh import Fresh
from gridlite_web.live.job_index import MAX_ENDED, JobIndex
from gridlite_web.master import Master

# However many ask, the master is asked for changes no more often than this.
LEAST_INTERVAL = 0.05
# The share of the time that reading in the background may take.
BACKGROUND_SHARE = 0.2
# A few changes, such as a queue's suspension, touch no job's record, and only a sweep finds them.
SWEEP_SHARE, SWEEP_SECONDS = 0.005, 5
# How far back in the history's entries ended jobs are looked for when the server starts.
MAX_ENTRIES_READ = 5_000_000


class LiveJobs:
    def __init__(self, master: Master) -> None:
        self.index = JobIndex()
        # Tells this index's versions from those of an earlier server.
        self.name = secrets.token_hex(4)
        # The number of the history's last entry.
        self.history = 0
        self._master = master
        self._cursor: ChangeCursor | None = None
        self._caught_up_at = self._swept_at = self.wanted_at = -math.inf
        # Ended jobs have been read up to this entry of the history, and back to that one.
        self._ended_until: int | None = None
        self._ended_from: object = None
        self._sweep_from: object = None
        # Replies must be applied in the order in which the master gave them.
        self._in_order = asyncio.Lock()
        self._fresh = Fresh(self._catch_up)

    async def current(self) -> JobIndex:
        """With all that the master had done when this was called."""
        self.wanted_at = time.monotonic()
        return await self.refresh()

    async def refresh(self) -> JobIndex:
        return await self._fresh.get()

    async def _catch_up(self) -> JobIndex:
        await asyncio.sleep(max(0, self._caught_up_at + LEAST_INTERVAL - time.monotonic()))
        async with self._in_order:
            while await self._apply_changes():
                continue
        self._caught_up_at = time.monotonic()
        return self.index

    async def _apply_changes(self) -> bool:
        """Tells whether there are more."""
        changes = await self._master.call(LIST_JOB_CHANGES, ListJobChanges(after=self._cursor))
        gone = set(changes.gone)
        if not changes.is_continuous:
            if changes.history < self.history:  # the master has gone back to a backup
                self.index, self.name, self._ended_until = JobIndex(), secrets.token_hex(4), None
            gone = self.index.queued_ids()
            async for jobs in self._master.pages(SUMMARISE_JOBS, SummariseJobs()):
                gone -= {job.id for job in jobs}
                self._put(jobs)
        self._put(changes.jobs)
        # A job may have come and gone since the last look, or while the master was away.
        if not changes.is_continuous or any(not self._has_ended(id) for id in gone):
            await self._read_ended(changes.history)
        for id in gone:
            if not self._has_ended(id):
                self.index.remove(id)
        self._cursor, self.history = changes.after, changes.history
        return changes.has_more

    def _has_ended(self, id: int) -> bool:
        return id in self.index.jobs and bool(self.index.jobs[id].ended_at)

    def _put(self, jobs: list[JobSummary]) -> None:
        for job in jobs:
            self.index.put(job)

    async def _read_ended(self, newest: int) -> None:
        found: list[JobSummary] = []
        if self._ended_until is None:
            found, self._ended_from = await self._master.page(
                LIST_ENDED_JOBS, ListEndedJobs(), None
            )
        else:
            request = ListEndedJobs(newer_than=self._ended_until)
            async for jobs in self._master.pages(LIST_ENDED_JOBS, request):
                found += jobs
                if len(found) >= MAX_ENDED:
                    break
        self._put(found[::-1])
        self._ended_until = newest

    async def work_in_background(self) -> float:
        """Does a little of what can wait, and returns the seconds until the next such step."""
        began = time.monotonic()
        if self._ended_from is not None and self.index.ended_count < MAX_ENDED:
            request = ListEndedJobs(newer_than=max(0, self.history - MAX_ENTRIES_READ))
            async with self._in_order:
                older, self._ended_from = await self._master.page(
                    LIST_ENDED_JOBS, request, self._ended_from
                )
                for job in older:
                    self.index.put_older(job)
            return (time.monotonic() - began) / BACKGROUND_SHARE
        if self._cursor is None or self.wanted_at < self._swept_at:
            return SWEEP_SECONDS
        async with self._in_order:
            began = time.monotonic()
            jobs, self._sweep_from = await self._master.page(
                SUMMARISE_JOBS, SummariseJobs(), self._sweep_from
            )
            self._put(jobs)
        if self._sweep_from is None:
            self._swept_at = time.monotonic()
        pause = (time.monotonic() - began) / SWEEP_SHARE
        return min(SWEEP_SECONDS, pause) if self._sweep_from else SWEEP_SECONDS
