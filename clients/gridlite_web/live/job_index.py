"""The jobs that are queued and those that ended lately, with their totals, and searches of them."""

import time
from bisect import bisect_left, bisect_right
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, Literal, NamedTuple, get_args

from gridlite.gdi.messages.overview import JobState, JobSummary

MAX_ENDED = 100_000
MAX_ENDED_OF_A_USER = 20_000
MAX_CACHED_SEARCHES = 32
# A search's order is used again for so many times as long as it took, if that was long at all.
REUSE = 30
QUICK_SECONDS = 0.002

SortKey = Literal["id", "name", "owner", "state", "started_at", "ended_at", "slots"]
_STATES = get_args(JobState)
_SORT_VALUES: dict[SortKey, Callable[[JobSummary], Any]] = {
    **{key: attrgetter(key) for key in get_args(SortKey)},
    "name": lambda job: job.name.casefold(),
    "state": lambda job: _STATES.index(job.state),
}
# A job's place in a sorted list: the value by which it is sorted, and its id.
Place = tuple[Any, int]


class Search(NamedTuple):
    # None for all users.
    owner: str | None
    # Each must be a job's id, or be in its name, owner, project or host.
    words: tuple[str, ...]
    states: frozenset[JobState]
    sort: SortKey
    # If there are any, only these.
    ids: frozenset[int] = frozenset()


class Found(NamedTuple):
    # In ascending order.
    jobs: list[JobSummary]
    states: Counter[str]
    sort: SortKey
    version: int
    good_until: float

    def place_of(self, job: JobSummary) -> Place:
        return _SORT_VALUES[self.sort](job), job.id

    def page(
        self, after: Place | None, limit: int, descending: bool
    ) -> tuple[int, list[JobSummary]]:
        """How many come before the page, and its jobs."""
        if not descending:
            start = bisect_right(self.jobs, after, key=self.place_of) if after else 0
            return start, self.jobs[start : start + limit]
        end = bisect_left(self.jobs, after, key=self.place_of) if after else len(self.jobs)
        return len(self.jobs) - end, self.jobs[max(0, end - limit) : end][::-1]


class JobIndex:
    def __init__(self) -> None:
        self.jobs: dict[int, JobSummary] = {}
        self._by_owner: dict[str, dict[int, JobSummary]] = {}
        # Their ids, in the order in which they ended: of all, and by owner.
        self._ended = OrderedDict[int, None]()
        self._ended_of: dict[str, OrderedDict[int, None]] = {}
        # Counts the changes. `_changed` has each job's latest, oldest first.
        self.version = 0
        self._changed: dict[int, int] = {}
        # Of the queued jobs: how many are in each state, and what those that lack only room need.
        self.states = Counter[str]()
        self.wanted = Counter[str]()
        self._searches: dict[Search, Found] = {}

    @property
    def ended_count(self) -> int:
        return len(self._ended)

    def queued_ids(self) -> set[int]:
        return self.jobs.keys() - self._ended.keys()

    def put(self, job: JobSummary) -> None:
        if self.jobs.get(job.id) != job:
            self._add(job)
            self._changed[job.id] = self.version
            self._forget_oldest(job.owner)

    def put_older(self, job: JobSummary) -> None:
        """For a job that ended before all that are here. It is no change."""
        own = self._ended_of.get(job.owner, ())
        if job.id not in self.jobs and len(own) < MAX_ENDED_OF_A_USER:
            self._add(job)
            for ended in self._ended, self._ended_of[job.owner]:
                ended.move_to_end(job.id, last=False)

    def _add(self, job: JobSummary) -> None:
        self.remove(job.id)
        self.version += 1
        self.jobs[job.id] = self._by_owner.setdefault(job.owner, {})[job.id] = job
        if job.ended_at:
            self._ended[job.id] = self._ended_of.setdefault(job.owner, OrderedDict())[job.id] = None
        else:
            self._count(job, 1)

    def _forget_oldest(self, owner: str) -> None:
        if len(own := self._ended_of.get(owner, ())) > MAX_ENDED_OF_A_USER:
            self.remove(next(iter(own)))
        if len(self._ended) > MAX_ENDED:
            self.remove(next(iter(self._ended)))

    def remove(self, id: int) -> None:
        if (job := self.jobs.pop(id, None)) is None:
            return
        self.version += 1
        self._changed.pop(id, None)
        del self._by_owner[job.owner][id]
        if job.ended_at:
            del self._ended[id], self._ended_of[job.owner][id]
        else:
            self._count(job, -1)

    def _count(self, job: JobSummary, sign: int) -> None:
        self.states[job.state] += sign
        if tasks := sign * job.ready:
            self.wanted["slots"] += tasks * job.slots
            self.wanted["memory"] += tasks * job.memory
            self.wanted["gpus"] += tasks * job.gpus

    def changed_since(self, version: int) -> Iterator[tuple[int, JobSummary]]:
        """Oldest first, each with the version of its latest change."""
        found = []
        for id, changed in reversed(self._changed.items()):
            if changed <= version:
                break
            found.append((changed, self.jobs[id]))
        return reversed(found)

    def search(self, search: Search) -> Found:
        """A long search's jobs may since have changed: `jobs` has them as they are now."""
        began = time.monotonic()
        found = self._searches.pop(search, None)
        if found is None or (found.version != self.version and began > found.good_until):
            jobs, states = self._matches(search)
            took = time.monotonic() - began
            good_until = began + REUSE * took * (took > QUICK_SECONDS)
            found = Found(jobs, states, search.sort, self.version, good_until)
        self._searches[search] = found
        if len(self._searches) > MAX_CACHED_SEARCHES:
            del self._searches[next(iter(self._searches))]
        return found

    def forget_searches(self, owner: str) -> None:
        for search in [each for each in self._searches if each.owner in (owner, None)]:
            del self._searches[search]

    def _matches(self, search: Search) -> tuple[list[JobSummary], Counter[str]]:
        pool = self.jobs if search.owner is None else self._by_owner.get(search.owner, {})
        jobs = [pool[id] for id in search.ids if id in pool] if search.ids else list(pool.values())
        for word in search.words:
            id = int(word) if word.isascii() and word.isdigit() else None
            jobs = [
                job
                for job in jobs
                if job.id == id
                or word in f"{job.name} {job.owner} {job.project} {job.host}".lower()
            ]
        states = Counter[str](map(attrgetter("state"), jobs))
        if search.states:
            jobs = [job for job in jobs if job.state in search.states]
        jobs.sort(key=attrgetter("id"))
        if search.sort != "id":
            jobs.sort(key=_SORT_VALUES[search.sort])
        return jobs, states
