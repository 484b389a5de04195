"""The whole cluster in brief, for a client that keeps a copy up to date, as `gridlite web` does."""

from typing import Literal, NamedTuple

from gridlite.gdi.message import Message, Method, Nothing, Number, PagedMethod
from gridlite.gdi.messages.jobs import OfJob
from gridlite.gdi.messages.queues import Requests
from gridlite.model.tasks import TaskRange

JobState = Literal[
    "running", "suspended", "waiting", "held", "error", "succeeded", "failed", "deleted"
]  # fmt: skip
Role = Literal["user", "operator", "manager"]


class JobSummary(NamedTuple):
    """A whole job, however many tasks it has."""

    id: int
    name: str
    owner: str
    project: str
    state: JobState
    submitted_at: int
    # Of its first run, or while it is queued, of the oldest that still runs. 0 if there is none.
    started_at: int
    ended_at: int
    # The host of that run.
    host: str
    # What one task asks for. Memory is in bytes and the time in seconds, or 0 if none is asked.
    slots: int
    memory: int
    gpus: int
    time_limit: int
    is_array: bool
    # Counts of its tasks. Of those that wait, some wait only for room, and some are in state Eqw.
    size: int
    running: int
    waiting: int
    ready: int
    stuck: int
    failed: int
    # One of `gridlite.model.causes`, for a job that is over and is no array.
    cause: str = ""


class JobInBrief(Message):
    summary: JobSummary
    array: TaskRange | None
    resources: Requests
    retry_of: int


class SummariseJobs(Message):
    after: Number | None = None


class ChangeCursor(NamedTuple):
    # Names the master's list of changes, which does not outlast it.
    log: str
    position: Number


class ListJobChanges(Message):
    after: ChangeCursor | None = None


class JobChanges(Message):
    # False if changes since `after` have been forgotten. The client must then list all jobs anew.
    is_continuous: bool
    jobs: list[JobSummary]
    # Those that have left the queue.
    gone: list[int]
    after: ChangeCursor
    has_more: bool
    # The number of the history's last entry.
    history: int


class ListEndedJobs(Message):
    """From the history's entries between these two numbers, newest first."""

    newer_than: Number = 0
    after: Number | None = None


class HostCapacity(NamedTuple):
    name: str
    is_up: bool
    slots: int
    used_slots: int
    # Those that a job could get now.
    free_slots: int
    # Bytes: all that it has, what its jobs have asked for, and what is measured to be in use.
    memory: int
    held_memory: int
    used_memory: int
    gpus: int
    used_gpus: int
    load: float | None


class ListCapacity(Message):
    after: str | None = None


class OfExecHost(Message):
    host: str


class JobOnHost(NamedTuple):
    job: int
    slots: int


class RunUsage(NamedTuple):
    job: int
    # 0 for a job that is no array.
    task: int
    started_at: float
    # As in `UsageSoFar`.
    cpu: float
    memory: int
    vmem: int
    gpu_seconds: float
    gpu_memory: int


class ListUsage(Message):
    """Of each job, the few tasks that have run longest."""

    after: Number | None = None


class Share(NamedTuple):
    user: str
    project: str
    slots: int
    # Slot-seconds, of which old ones count for less.
    usage: float
    # Fractions of the whole: its due if nobody had used anything, and its tickets now.
    due: float
    tickets: float


class Identity(Message):
    user: str
    host: str
    role: Role


SUMMARISE_JOB = Method("summarise_job", OfJob, JobInBrief)
SUMMARISE_JOBS = PagedMethod("summarise_jobs", SummariseJobs, JobSummary)
LIST_JOB_CHANGES = Method("list_job_changes", ListJobChanges, JobChanges)
LIST_ENDED_JOBS = PagedMethod("list_ended_jobs", ListEndedJobs, JobSummary)
LIST_CAPACITY = PagedMethod("list_capacity", ListCapacity, HostCapacity)
LIST_JOBS_ON_HOST = Method("list_jobs_on_host", OfExecHost, list[JobOnHost])
LIST_USAGE = PagedMethod("list_usage", ListUsage, RunUsage)
LIST_SHARES = Method("list_shares", Nothing, list[Share])
WHO_AM_I = Method("who_am_i", Nothing, Identity)
