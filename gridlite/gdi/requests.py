"""What users' commands ask of the master about jobs, queues and hosts."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from gridlite.gdi.checking import Within
from gridlite.model.jobs import Caller, JobSpec
from gridlite.model.tasks import TaskRange

# Fits a signed 64-bit column.
Number = Annotated[int, Within(ge=0, lt=1 << 63)]
Verification = Literal["", "e", "w", "n", "p", "v"]


@dataclass(frozen=True, slots=True)
class Nothing:
    pass


@dataclass(frozen=True, slots=True)
class Relayed:
    """A request that an execd passes on, vouching for who made it."""

    caller: Caller
    id: int
    kind: str
    body: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Submit:
    spec: JobSpec
    hold: bool = False
    verify: Verification = ""
    strict: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Wait:
    job: Number
    # The `after` of the previous reply, so that a wait can go on over any connection.
    after: Number = 0
    # To be answered sooner than usual when there is no news.
    seconds: Annotated[float, Within(ge=0)] = math.inf


@dataclass(frozen=True, slots=True, kw_only=True)
class Follow:
    # None asks only for the `after` that stands for now.
    after: Number | None = None
    # By default the caller.
    owners: Annotated[tuple[str, ...], Within(max_length=100)] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """Jobs by id, name or pattern, each with some of its tasks or all, and by owner."""

    jobs: tuple[tuple[str, TaskRange | None], ...] = ()
    users: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Delete(Selection):
    force: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Alter(Selection):
    # Fields of JobSpec.
    changes: dict[str, Any] = field(default_factory=dict)
    # Steps of ("set" | "add" | "delete", name, value).
    context: tuple[tuple[str, str, str], ...] = ()
    # Letters of u, o and s.
    hold: str = ""
    release: str = ""
    verify: Verification = ""
    strict: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Modify:
    """qmod. With neither `of_jobs` nor `of_queues`, each target may be of either kind."""

    verb: Literal["suspend", "unsuspend", "disable", "enable", "clear", "reschedule"]
    targets: tuple[tuple[str, TaskRange | None], ...]
    of_jobs: bool = False
    of_queues: bool = False
    force: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class DaemonControl:
    verb: Literal["clean_queue", "stop_master", "stop_execd", "stop_execd_and_jobs", "clear_usage"]
    targets: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Ping:
    host: str
    port: Annotated[int, Within(gt=0, lt=65536)]


@dataclass(frozen=True, slots=True, kw_only=True)
class NewToken:
    seconds: Annotated[float, Within(gt=0, le=366 * 86400)]
    # Only a token made for one host lets a name that is in use, or has admin rights, join.
    host: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Enrol:
    host: str
    public_key: bytes
    # None for a host that only submits.
    slots: Annotated[int, Within(ge=0, le=1 << 20)] | None
    secret: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class AddStandby:
    port: Annotated[int, Within(gt=0, lt=65536)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Backup:
    # Empty to begin one.
    id: str = ""
    offset: Number = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class OfHost:
    host: str


@dataclass(frozen=True, slots=True, kw_only=True)
class WholeConfig:
    objects: dict[str, dict[str, dict[str, str]]]


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportAccounting:
    # Names the file, so that importing it again adds only what is new.
    source: Annotated[str, Within(max_length=64)]
    # How many records come before these.
    position: Number = 0
    lines: Annotated[tuple[str, ...], Within(max_length=1000)] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class OfJob:
    job: Number
    task: Number | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Retry:
    job: Number
    # Fields of JobSpec. Hard resources are added to the job's own.
    changes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Output:
    job: Number
    task: Number = 1
    stream: Literal["stdout", "stderr"] = "stdout"
    # Negative to count from the end.
    offset: Annotated[int, Within(gt=-(1 << 62), lt=1 << 62)] = 0
