"""The types of the API's replies, beyond those that it shares with `--json`. Keys are public."""

from collections.abc import Mapping, Sequence
from typing import Literal

from typing_extensions import TypedDict

from gridlite.gdi.messages.overview import JobState, Role
from gridlite_api import shapes


class ErrorDetail(TypedDict):
    code: str
    message: str
    hint: str


class Error(TypedDict):
    error: ErrorDetail


class Paged(TypedDict):
    """`next` is the `cursor` of the following page, or null on the last."""

    next: str | None


class TaskCounts(TypedDict):
    total: int
    running: int
    waiting: int
    in_error: int
    succeeded: int
    failed: int


class Job(TypedDict):
    """A whole job, queued or over. Slots, memory, GPUs and the time limit are for each task."""

    id: int
    name: str
    owner: str
    project: str | None
    state: JobState
    cause: str | None
    submitted_at: int
    started_at: int | None
    ended_at: int | None
    host: str | None
    slots: int
    memory: int | None
    gpus: int
    time_limit: int | None
    is_array: bool
    tasks: TaskCounts


class Jobs(Paged):
    """`states` counts the matches of all but the filter by state. `position` counts from 0."""

    jobs: Sequence[Job]
    total: int
    position: int
    states: Mapping[str, int]


class JobInFull(TypedDict):
    """`details` is null once the job is over."""

    job: Job
    array: shapes.Span | None
    request: Mapping[str, str]
    retry_of: int | None
    retries: Sequence[int]
    details: shapes.JobDetails | None


class Remedy(TypedDict):
    """A change with which the job would start now. `options` are for a PATCH of the job."""

    description: str
    options: Sequence[str]


class Why(TypedDict):
    """`lines` are those of `gridlite why`."""

    lines: Sequence[str]
    can_ever_run: bool
    expected_start: float | None
    remedies: Sequence[Remedy]


class TaskGroup(TypedDict):
    """`outcome` is a state, "succeeded", or a cause of failure such as "memory" or "exit-2"."""

    outcome: str
    has_failed: bool
    count: int
    tasks: Sequence[shapes.Span]
    retry_options: str


class TaskMap(TypedDict):
    """A task counts as its latest retry does."""

    array: shapes.Span
    groups: Sequence[TaskGroup]


class Output(TypedDict):
    """`path` is null until the task starts, and `text` while there is no such file."""

    path: str | None
    text: str | None
    next: int
    is_over: bool


class Script(TypedDict):
    path: str | None
    text: str


class UsageSeries(TypedDict):
    """Cores and GPUs are how many were busy since the sample before."""

    task: int | None
    time: Sequence[float]
    cores: Sequence[float]
    memory: Sequence[float]
    gpus: Sequence[float]


class JobUsage(TypedDict):
    series: Sequence[UsageSeries]


class Submitted(TypedDict):
    id: int
    is_repeat: bool
    warnings: Sequence[str]


class Checked(TypedDict):
    verdict: Literal["starts_now", "waits", "never_runs", "refused"]
    reasons: Sequence[str]
    warnings: Sequence[str]
    request: Mapping[str, str]


class Retried(TypedDict):
    """`id` is null if all that was left to do was to release a job that depends on this one."""

    id: int | None
    count: int
    warnings: Sequence[str]


class Result(TypedDict):
    """`error` is null for a success, and otherwise an error code."""

    jobs: Sequence[int]
    error: str | None
    message: str


class Results(TypedDict):
    results: Sequence[Result]


class History(Paged):
    tasks: Sequence[shapes.EndedTask]


class Hosts(Paged):
    hosts: Sequence[shapes.Host]


class Queues(Paged):
    queues: Sequence[shapes.QueueInstance]


class Reservations(Paged):
    reservations: Sequence[shapes.Reservation]


class Maintenances(Paged):
    maintenance: Sequence[shapes.Maintenance]


class Amounts(TypedDict):
    """Of the hosts that are up. `free` leaves out those that take no jobs."""

    total: float
    used: float
    free: float
    waiting: float


class Condition(TypedDict):
    state: str
    queue: str | None
    user: str | None
    since: float | None
    reason: str | None


class HostState(TypedDict):
    """`held_memory` is what its jobs have asked for, and `used_memory` what is measured."""

    name: str
    is_up: bool
    slots: int
    used_slots: int
    free_slots: int
    memory: int
    held_memory: int
    used_memory: int
    gpus: int
    used_gpus: int
    load: float | None
    conditions: Sequence[Condition]


class QueueTotals(TypedDict):
    name: str
    hosts: int
    open_hosts: int
    slots: int
    open_slots: int
    used: int


class PoolState(TypedDict):
    """Hosts that start when jobs wait for them. The sizes are those of each host."""

    name: str
    slots: int
    memory: int | None
    gpus: int
    can_grow: bool
    error: str | None


class Cluster(TypedDict):
    master: str
    version: str
    trouble: str | None
    slots: Amounts
    memory: Amounts
    gpus: Amounts
    jobs: Mapping[str, int]
    queues: Sequence[QueueTotals]
    hosts: Sequence[HostState]
    pools: Sequence[PoolState]


class JobOnHost(TypedDict):
    job: Job
    slots: int


class HostInFull(TypedDict):
    host: HostState
    queues: Sequence[shapes.QueueInstance]
    jobs: Sequence[JobOnHost]


class AmountSeries(TypedDict):
    total: Sequence[float]
    used: Sequence[float]
    waiting: Sequence[float]


class Trend(TypedDict):
    """`step` is the usual time between samples. There are none from while the master was away."""

    step: float
    time: Sequence[float]
    slots: AmountSeries
    memory: AmountSeries
    gpus: AmountSeries


class UsageReport(TypedDict):
    since: float
    until: float
    usage: Sequence[shapes.UsageRow]
    total: shapes.UsageRow


class Share(TypedDict):
    """Fractions: its due, its part of the recent use, and its part of the tickets now."""

    user: str
    project: str | None
    slots: int
    due: float
    used: float
    tickets: float


class Shares(TypedDict):
    shares: Sequence[Share]


class Logins(TypedDict):
    tokens: Sequence[shapes.Login]


class NewLogin(TypedDict):
    token: str
    login: shapes.Login


class Me(TypedDict):
    """`login` is null behind a proxy that has logged the user in."""

    user: str
    role: Role
    home: str
    login: shapes.Login | None


class Revoked(TypedDict):
    revoked: Sequence[str]
