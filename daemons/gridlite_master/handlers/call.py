"""A request that is being handled."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from gridlite.errors import Refusal
from gridlite.model.jobs import Caller
from gridlite.model.tasks import NO_TASKS, TaskSet
from gridlite_master.server.master import Master
from gridlite_master.state.cluster import Cluster
from gridlite_master.state.effects import Summary
from gridlite_master.state.jobs import NOTHING, Job
from gridlite_master.transitions.selection import Answer

SLICE_SECONDS = 0.01


@dataclass(frozen=True, slots=True)
class Call:
    master: Master
    caller: Caller

    @property
    def cluster(self) -> Cluster:
        return self.master.cluster

    async def summary_of(self, id: int) -> Summary | None:
        await self.master.engine.durable()
        return await self.master.engine.read(lambda spool: spool.summary(id))

    async def job(self, id: int) -> Job:
        """One that is over is made up from its summary, and is no part of the cluster."""
        if job := self.cluster.jobs.get(id):
            return job
        if (kept := await self.summary_of(id)) is None:
            raise Refusal(f"there is no job {id}", "`qstat` and `qacct -j` list the jobs", 2)
        job = Job(id, kept.spec, kept.owner, kept.submitted_at, NO_TASKS, NOTHING, NOTHING, NOTHING)
        job.failed, job.skipped = TaskSet(kept.failed), kept.skipped
        return job

    async def collect(self, answers: Iterable[Answer]) -> list[Answer]:
        """Works through a command on many jobs in slices, with others' turns in between."""
        collected = []
        slice_ends = time.monotonic() + SLICE_SECONDS
        for answer in answers:
            collected.append(answer)
            if time.monotonic() > slice_ends:
                await self.master.turns.take(self.caller.user)
                self.master.engine.enter()
                slice_ends = time.monotonic() + SLICE_SECONDS
        return [
            Answer("\n".join(answer.text for answer in alike), status)
            for status, alike in groupby(collected, lambda answer: answer.status)
        ]
