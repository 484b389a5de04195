"""The hosts, and the totals of slots, memory and GPUs: now, and over time."""

import json
import re
import time
from collections import deque
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple, cast

from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.admin import STATUS
from gridlite.gdi.messages.overview import LIST_CAPACITY, HostCapacity, ListCapacity
from gridlite.gdi.messages.pools import PoolRow
from gridlite_api.documents import plain
from gridlite_web import shapes
from gridlite_web.live.fresh import Fresh
from gridlite_web.live.job_index import JobIndex
from gridlite_web.live.jobs import LiveJobs
from gridlite_web.master import Master

SAMPLE_SECONDS = 5
# Every sample is kept for an hour, and their means over five minutes for a week.
RECENT_SECONDS, MEAN_SECONDS, KEPT_SECONDS = 3600, 300, 7 * 86400
# As `Fresh` takes them.
_REUSED = 100, 4, 0.005


class Totals(NamedTuple):
    slots: shapes.Amounts
    memory: shapes.Amounts
    gpus: shapes.Amounts


class Sample(NamedTuple):
    time: float
    # The total, used and waiting amounts of slots, then of memory, then of GPUs.
    figures: tuple[float, ...]


def totals_of(hosts: Iterable[HostCapacity], jobs: JobIndex) -> Totals:
    up = [host for host in hosts if host.is_up]
    with_room = [host for host in up if host.free_slots]

    def memory_taken(host: HostCapacity) -> int:
        return min(host.memory, max(host.held_memory, host.used_memory))

    return Totals(
        slots={
            "total": sum(host.slots for host in up),
            "used": sum(host.used_slots for host in up),
            "free": sum(host.free_slots for host in up),
            "waiting": jobs.wanted["slots"],
        },
        memory={
            "total": sum(host.memory for host in up),
            "used": sum(map(memory_taken, up)),
            "free": sum(host.memory - memory_taken(host) for host in with_room),
            "waiting": jobs.wanted["memory"],
        },
        gpus={
            "total": sum(host.gpus for host in up),
            "used": sum(host.used_gpus for host in up),
            "free": sum(max(0, host.gpus - host.used_gpus) for host in with_room),
            "waiting": jobs.wanted["gpus"],
        },
    )


def _state_of(pool: PoolRow) -> shapes.PoolState:
    settings = pool.settings
    return {
        "name": settings.name,
        "slots": settings.slots,
        "memory": settings.memory or None,
        "gpus": settings.gpus,
        "can_grow": pool.state == "active" and len(pool.hosts) < settings.max_hosts,
        "error": (pool.error or None) if pool.is_watched else "its scaler is not running",
    }


def _in_natural_order(name: str) -> str:
    """So that node2 comes before node10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), name.lower())


class LiveCluster:
    def __init__(self, master: Master, jobs: LiveJobs) -> None:
        self._master, self._jobs = master, jobs
        self._hosts = Fresh(lambda: master.all(LIST_CAPACITY, ListCapacity()), *_REUSED)
        self._whole = Fresh(self._describe, *_REUSED)
        self._as_json: tuple[object, str] = None, ""
        self._recent = deque[Sample](maxlen=RECENT_SECONDS // SAMPLE_SECONDS)
        self._means = deque[Sample](maxlen=KEPT_SECONDS // MEAN_SECONDS)
        self._not_in_means: list[Sample] = []

    async def current(self) -> shapes.Cluster:
        return await self._whole.get()

    async def current_as_json(self) -> str:
        """For a thousand hosts, that is worth making only once."""
        if (whole := await self.current()) is not self._as_json[0]:
            self._as_json = whole, json.dumps(plain(whole), separators=(",", ":"))
        return self._as_json[1]

    def expire(self) -> None:
        self._hosts.expire()
        self._whole.expire()

    async def _describe(self) -> shapes.Cluster:
        hosts, status = await self._hosts.get(), await self._master.call(STATUS, Nothing())
        jobs = await self._jobs.current()
        conditions: dict[str, list[shapes.Condition]] = {}
        for each in status.conditions:
            conditions.setdefault(each.host, []).append(
                {
                    "state": each.state,
                    "queue": each.queue or None,
                    "user": each.user or None,
                    "since": each.since or None,
                    "reason": each.reason or None,
                }
            )
        totals = totals_of(hosts, jobs)
        return {
            "master": status.master,
            "version": status.version,
            "trouble": status.trouble or None,
            "slots": totals.slots,
            "memory": totals.memory,
            "gpus": totals.gpus,
            "jobs": dict(+jobs.states),
            "queues": [cast(shapes.QueueTotals, vars(each)) for each in status.queues],
            "hosts": [
                cast(
                    shapes.HostState, host._asdict() | {"conditions": conditions.get(host.name, [])}
                )
                for host in sorted(hosts, key=lambda each: _in_natural_order(each.name))
            ],
            "pools": [_state_of(each) for each in status.pools],
        }

    async def take_sample(self) -> float:
        totals = totals_of(await self._hosts.get(), await self._jobs.refresh())
        figures = (n for each in totals for n in (each["total"], each["used"], each["waiting"]))
        sample, earlier = Sample(round(time.time(), 1), tuple(figures)), self._not_in_means
        self._recent.append(sample)
        if earlier and abs(sample.time - earlier[0].time) >= MEAN_SECONDS:
            columns = zip(*(each.figures for each in earlier), strict=True)
            self._means.append(Sample(earlier[-1].time, tuple(round(fmean(c), 2) for c in columns)))
            earlier.clear()
        earlier.append(sample)
        return SAMPLE_SECONDS

    def trend(self, seconds: float) -> shapes.Trend:
        since = time.time() - seconds
        is_recent = seconds <= RECENT_SECONDS or len(self._means) < RECENT_SECONDS / MEAN_SECONDS
        kept = self._recent if is_recent else self._means
        samples = [each for each in kept if each.time >= since]
        slots, memory, gpus = (
            shapes.AmountSeries(
                total=[each.figures[at] for each in samples],
                used=[each.figures[at + 1] for each in samples],
                waiting=[each.figures[at + 2] for each in samples],
            )
            for at in (0, 3, 6)
        )
        return {
            "step": SAMPLE_SECONDS if is_recent else MEAN_SECONDS,
            "time": [each.time for each in samples],
            "slots": slots,
            "memory": memory,
            "gpus": gpus,
        }
