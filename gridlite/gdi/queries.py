"""What qstat, qhost and their kin ask the master. Each answer comes a page at a time.

`after` is the `next` of the page before, so the master keeps nothing between pages.
"""

from dataclasses import dataclass
from typing import Literal

from gridlite.gdi.requests import Number
from gridlite.model.jobs import Pairs

# Names or patterns, each with the Unix groups of the user of that name. The client looks the
# groups up, so that the master never waits for a name service.
Users = tuple[tuple[str, tuple[str, ...]], ...]
# A job's id, and how far into its tasks the page went.
JobCursor = tuple[Number, Number]


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueFilter:
    """An instance is chosen if it passes every part that is given."""

    patterns: tuple[str, ...] = ()
    resources: Pairs = ()
    pes: tuple[str, ...] = ()
    users: Users = ()
    # Any one of these letters will do.
    states: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class ListJobs:
    # "$user" stands for the caller.
    users: tuple[str, ...] = ("$user",)
    stages: tuple[Literal["running", "suspended", "pending", "finished"], ...] = ()
    # Only the pending tasks that have one of these holds: u, o, s, (j)ob, (d)ependency, (a)time.
    holds: str = ""
    # Only the pending jobs that could run there.
    queues: QueueFilter | None = None
    detail: bool = False
    after: JobCursor | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class DescribeJobs:
    # Ids, names and patterns.
    jobs: tuple[str, ...]
    after: JobCursor | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ListTasks:
    """These jobs, or else the caller's jobs of this DRMAA session."""

    jobs: tuple[Number, ...] = ()
    session: str = ""
    after: Number | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ListObstacles:
    after: JobCursor | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ListQueues:
    queues: QueueFilter = QueueFilter()
    # The resources to show: None for none, and no names for all.
    resources: tuple[str, ...] | None = None
    load_value: str = "load_avg"
    # Its seq_no and name.
    after: tuple[int, str] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ListHosts:
    hosts: tuple[str, ...] = ()
    offering: Pairs = ()
    resources: tuple[str, ...] | None = None
    after: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ListQuotas:
    users: Users = ()
    projects: tuple[str, ...] = ()
    pes: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    # The places of its set and its rule, then the rest of its counter.
    after: tuple[int, int, tuple[str, ...]] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ListAccounting:
    job: Number | None = None
    name: str = ""
    owner: str = ""
    after: Number | None = None
