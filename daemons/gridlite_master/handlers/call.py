"""A request that is being handled."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from gridlite.model.jobs import Caller
from gridlite_master.server.master import Master
from gridlite_master.state.cluster import Cluster
from gridlite_master.transitions.selection import Answer

SLICE_SECONDS = 0.01


@dataclass(frozen=True, slots=True)
class Call:
    master: Master
    caller: Caller

    @property
    def cluster(self) -> Cluster:
        return self.master.cluster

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
