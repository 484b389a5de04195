"""All about single jobs: what `qstat -j`, `gridlite why` and `gridlite logs` show."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

from gridlite.gdi.message import Constraints, Message, Method, Number, PagedMethod
from gridlite.gdi.messages.jobs import Devices, JobCursor, OfJob, TaskCounts, UsageSoFar
from gridlite.gdi.messages.pools import PoolWaits
from gridlite.model.jobs import JobSpec, Pairs
from gridlite.model.reasons import PendingReason
from gridlite.model.tasks import TaskRange


class DescribeJobs(Message):
    # Ids, names and patterns.
    jobs: tuple[str, ...]
    after: JobCursor | None = None


class ExpectedStart(Message):
    # None if it waits for jobs that have no time limit.
    time: float | None
    is_reserved: bool
    hosts: list[str]
    unlimited_jobs: list[int]


class TypedValue(NamedTuple):
    # Of the complex, such as "MEMORY".
    type: str
    value: float | str


class JobDetails(Message):
    id: int
    # Without its script. Other users do not get what may hold secrets, such as its environment.
    spec: JobSpec
    owner: str
    uid: int
    group: str
    gid: int
    host: str
    submitted_at: int
    normalised_urgency: float
    hard_values: dict[str, TypedValue]
    soft_values: dict[str, TypedValue]
    predecessors: list[int]
    array_predecessors: list[int]
    successors: list[int]
    array_successors: list[int]
    # Its pending reasons, in Grid Engine's words. The first release reads them by this name.
    obstacles: list[str]
    expected_start: ExpectedStart | None


class RunningTask(Message):
    task: int
    started_at: int
    devices: Devices
    # By host.
    cores: Mapping[str, Sequence[int]]
    usage: UsageSoFar | None


class FailedTask(Message):
    """In state Eqw."""

    task: int
    error: str


# A job's running and failed tasks follow it.
DetailItem = JobDetails | RunningTask | FailedTask


class ListPendingReasons(Message):
    after: JobCursor | None = None


class JobsWithReasons(Message):
    # In Grid Engine's words.
    reasons: Sequence[str]
    jobs: list[int]


class RunSummary(Message):
    task: int
    state: str
    hosts: list[str]
    hosts_down: list[str]
    slots: int = 1
    gpus: int = 0
    # Its line of --each, unless it is another user's.
    item: bytes = b""
    started_at: float
    ends_at: float | None
    usage: UsageSoFar | None
    # The hosts on which slot-wise subordination has suspended it.
    subordinated_on: Sequence[str] = ()
    # Why it is about to be queued again, and by when.
    requeue_reason: str = ""
    requeue_at: float | None = None


class Suggestion(NamedTuple):
    """A change to one part of a job's request."""

    # "slots", "-q", "-masterq", or a resource.
    subject: str
    asked: str
    # The most that would start now; empty if the request must go.
    fits: str
    # How much of what was asked is kept, from 0 to 1.
    kept: float


class WhyPending(Message):
    errors: list[str]
    holds: list[str]
    predecessors: list[int]
    not_before: float | None
    task_limit: int | None
    can_ever_run: bool
    # Its -ar, whether that is not taking jobs, and when it begins if it has yet to.
    advance_reservation: int = 0
    waits_for_reservation: bool = False
    reservation_starts_at: float | None = None
    # Where guests are being requeued for it.
    claimed_hosts: Sequence[str] = ()
    # Whether a task that waits has run before.
    has_run: bool = False

    # The remaining fields are set only if the job waits for resources, or can never run.
    causes: list[PendingReason] | None = None
    # The same in Grid Engine's words, for the first release's `gridlite why`.
    reasons: Sequence[str] = ()
    # Each is a set of changes with which it would start now. The first release reads this name.
    remedies: Sequence[list[Suggestion]] = ()
    # The jobs whose backfill reservations it would delay.
    reservations: Sequence[int] = ()
    # Whether other pending jobs of the same owner come first.
    is_behind_own: bool = False
    pools: PoolWaits = ()
    expected_start: ExpectedStart | None = None


class Explanation(Message):
    id: int
    name: str
    owner: str
    is_over: bool
    array: TaskRange | None
    pe: str
    slots: int
    resources: Pairs
    limits: Mapping[str, float]
    counts: TaskCounts
    first_failed: int | None
    # The failed tasks, as in "1-9:2,12".
    failed: str
    runs: list[RunSummary]
    waiting: WhyPending | None
    # The first job, if this one is a retry.
    retry_of: int = 0
    # Those of `resources` that do not count for each slot.
    taken_once: Sequence[str] = ()


Stream = Literal["stdout", "stderr"]


class Output(Message):
    job: Number
    task: Number = 1
    stream: Stream = "stdout"
    # Negative to count from the end.
    offset: Annotated[int, Constraints(gt=-(1 << 62), lt=1 << 62)] = 0


class FilePart(Message):
    path: str
    # None if there is no such file.
    data: bytes | None
    # The offset of what follows.
    next: int
    # With --one-log, whose blocks in the file these are.
    blocks_of: Stream | None = None


class OutputReply(Message):
    # Whether the task was over before the file was read.
    is_over: bool
    # None until the task has started.
    file: FilePart | None


DESCRIBE_JOBS: PagedMethod[DescribeJobs, DetailItem] = PagedMethod(
    "describe_jobs", DescribeJobs, union=DetailItem
)
# The name on the wire is the first release's.
LIST_PENDING_REASONS = PagedMethod("list_obstacles", ListPendingReasons, JobsWithReasons)
EXPLAIN_JOB = Method("explain_job", OfJob, Explanation)
READ_OUTPUT = Method("read_output", Output, OutputReply)
