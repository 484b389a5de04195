"""The types of the documents that `--json` prints and the HTTP API sends. Their keys are public.

Times are seconds since 1970, and sizes are bytes. The commands import this module only for mypy.
"""

from collections.abc import Mapping, Sequence
from typing import NotRequired

# pydantic makes the API's schema from these, and needs this TypedDict before Python 3.12.
from typing_extensions import TypedDict

from gridlite.gdi.messages.logins import LoginKind

# First, last and step.
Span = Sequence[int]
# JSON has no infinity, so null stands for it.
Resources = Mapping[str, float | str | None]
Devices = Mapping[str, Mapping[str, Sequence[str]]]


class Usage(TypedDict):
    cpu: float
    mem: float
    io: float
    vmem: int
    maxvmem: int
    memory: int
    peak_memory: int
    gpu_seconds: float
    gpu_memory: int


class Tickets(TypedDict):
    total: int
    override: int
    functional: int
    share_tree: int


class JobRow(TypedDict):
    """As in `qstat --json`: one run, or those of a job's waiting tasks that are in one state."""

    id: int
    name: str
    owner: str
    state: str
    priority: float
    slots: int
    project: str | None
    submitted_at: int
    started_at: int | None
    tasks: Sequence[Span]
    pe: str | None
    queues: Mapping[str, int]
    resources: Resources
    devices: Devices
    predecessors: Sequence[int]
    usage: Usage | None
    tickets: Tickets


class RunningTask(TypedDict):
    task: int
    started_at: int
    devices: Devices
    cores: Mapping[str, Sequence[int]]
    usage: Usage | None


class TaskInError(TypedDict):
    task: int
    error: str


class ExpectedStart(TypedDict):
    time: float | None
    is_reserved: bool
    hosts: Sequence[str]
    unlimited_jobs: Sequence[int]


class JobDetails(TypedDict):
    """As in `qstat -j JOB --json`."""

    id: int
    owner: str
    group: str
    submitted_at: int
    predecessors: Sequence[int]
    successors: Sequence[int]
    name: str | None
    command: str | None
    cwd: str | None
    project: str | None
    pe: str | None
    array: Span | None
    arguments: Sequence[str]
    environment: Mapping[str, str]
    slot_ranges: Sequence[Sequence[int]]
    hard_queues: Sequence[str]
    resources: Resources
    tasks: Sequence[RunningTask | TaskInError]
    obstacles: Sequence[str]
    expected_start: ExpectedStart | None


class EndedTask(TypedDict):
    """As in `gridlite history --json`."""

    job: int
    name: str
    task: int | None
    tasks: Span | None
    pe_task: str | None
    item: str | None
    outcome: str
    is_final: bool
    exit_status: int | None
    reason: str | None
    host: str | None
    started_at: int | None
    seconds: float
    slots: int
    cpu: float
    peak_memory: int
    gpu_seconds: float
    gpu_memory: int
    devices: Devices


class QueueInstance(TypedDict):
    """As in `qstat -f --json`."""

    name: str
    queue: str
    host: str
    type: str
    state: str
    slots: int
    used: int
    reserved: int
    load: float | str | None
    resources: Resources


class Host(TypedDict):
    """As in `qhost --json`."""

    name: str
    arch: str | None
    num_proc: float | None
    m_socket: float | None
    m_core: float | None
    m_thread: float | None
    load_avg: float | None
    mem_total: float | None
    mem_used: float | None
    swap_total: float | None
    swap_used: float | None
    resources: Resources


class ReservedSlots(TypedDict):
    queue: str
    host: str
    slots: int


class Reservation(TypedDict):
    """As in `qrstat --json`."""

    id: int
    name: str
    owner: str
    account: str
    state: str
    errors: Sequence[str]
    submitted_at: float
    start: float
    end: float
    ended_at: float | None
    deleted_by: str | None
    pe: str | None
    slots: Sequence[ReservedSlots]
    resources: Mapping[str, str]
    users: Sequence[str]
    excluded_users: Sequence[str]
    jobs: int


class LateJob(TypedDict):
    job: str
    owner: str
    host: str
    ends_at: float | None
    may_rerun: bool


class Maintenance(TypedDict):
    """As in `gridlite maintenance --json`."""

    id: int
    hosts: Sequence[str]
    start: float
    end: float | None
    reason: str
    owner: str
    has_begun: bool
    running: str
    late_job_count: int
    late_jobs: Sequence[LateJob]
    reservations: Sequence[int]


class UsageRow(TypedDict):
    """As in `gridlite report --json`. Of the first keys, it has those that it is grouped by."""

    user: NotRequired[str]
    group: NotRequired[str]
    project: NotRequired[str]
    department: NotRequired[str]
    account: NotRequired[str]
    queue: NotRequired[str]
    host: NotRequired[str]
    runs: int
    failed: int
    slot_hours: float
    cpu_hours: float
    memory_gib_hours: float
    median_wait_seconds: int | None
    p95_wait_seconds: int | None
    longest_wait_seconds: int | None


class Login(TypedDict):
    """As in `gridlite web tokens --json`."""

    id: str
    user: str
    kind: LoginKind
    read_only: bool
    label: str
    host: str
    made_at: float
    expires_at: float
