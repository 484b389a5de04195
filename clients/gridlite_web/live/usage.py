"""What running jobs have used over time. The master knows only the latest figures."""

import time
from array import array
from collections import OrderedDict
from itertools import pairwise

from gridlite.gdi.messages.overview import LIST_USAGE, ListUsage, RunUsage
from gridlite_web import shapes
from gridlite_web.master import Master

SAMPLE_SECONDS = 3
# The share of the time that sampling may take.
SHARE = 0.01
MAX_JOBS = 20_000
MAX_TASKS_OF_A_JOB = 4
# At this many, every other one is dropped, so a series of any length stays small.
MAX_POINTS = 96
# A host measures a job this often at least. Until then, unchanged figures may only be old.
_HOSTS_INTERVAL = 20
_FIELDS = 4


class Series:
    """Points of: the time, CPU seconds, GPU seconds, and the most memory since the last point."""

    __slots__ = ("_latest", "_points", "started_at")

    def __init__(self, started_at: float) -> None:
        self.started_at = started_at
        self._points = array("d", (started_at, 0, 0, 0))
        self._latest: tuple[float, ...] = ()

    def add(self, now: float, used: RunUsage) -> None:
        points, figures = self._points, (used.cpu, used.gpu_seconds, used.memory)
        if figures == self._latest and now - points[-_FIELDS] < _HOSTS_INTERVAL:
            return
        self._latest = figures
        spacing = (now - self.started_at) / MAX_POINTS
        if len(points) > _FIELDS and points[-_FIELDS] - points[-2 * _FIELDS] < spacing:
            points[-_FIELDS:] = array("d", (now, *figures[:2], max(used.memory, points[-1])))
        else:
            points.extend((now, *figures))
        if len(points) > MAX_POINTS * _FIELDS:
            self._halve()

    def _halve(self) -> None:
        first, *rest = self._rows()
        self._points = array("d", first)
        for at in range(0, len(rest), 2):
            pair = rest[at : at + 2]
            self._points.extend((*pair[-1][:3], max(row[3] for row in pair)))

    def _rows(self) -> list[tuple[float, ...]]:
        points = self._points
        return [tuple(points[at : at + _FIELDS]) for at in range(0, len(points), _FIELDS)]

    def document(self, task: int) -> shapes.UsageSeries:
        steps = list(pairwise(self._rows()))

        def rates(field: int) -> list[float]:
            return [round(max(0, b[field] - a[field]) / max(1, b[0] - a[0]), 2) for a, b in steps]

        return {
            "task": task or None,
            "time": [round(row[0], 1) for _, row in steps],
            "cores": rates(1),
            "memory": [row[3] for _, row in steps],
            "gpus": rates(2),
        }


class LiveUsage:
    def __init__(self, master: Master) -> None:
        self._master = master
        # By job and task. Those that were last seen longest ago come first.
        self._series = OrderedDict[int, dict[int, Series]]()

    async def take_sample(self) -> float:
        began = time.monotonic()
        async for runs in self._master.pages(LIST_USAGE, ListUsage()):
            for used in runs:
                self._add(time.time(), used)
        while len(self._series) > MAX_JOBS:
            self._series.popitem(last=False)
        return min(60, max(SAMPLE_SECONDS, (time.monotonic() - began) / SHARE))

    def _add(self, now: float, used: RunUsage) -> None:
        tasks = self._series.setdefault(used.job, {})
        self._series.move_to_end(used.job)
        series = tasks.pop(used.task, None)
        if series is None or series.started_at != used.started_at:
            series = Series(used.started_at)
        series.add(now, used)
        tasks[used.task] = series
        if len(tasks) > MAX_TASKS_OF_A_JOB:
            del tasks[next(iter(tasks))]

    def of_job(self, id: int) -> shapes.JobUsage:
        tasks = self._series.get(id, {})
        return {"series": [tasks[task].document(task) for task in sorted(tasks)]}
