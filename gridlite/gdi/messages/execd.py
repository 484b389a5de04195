"""What the master and an execd tell each other. Messages about runs are in `model.runs`."""

from dataclasses import dataclass, field
from types import NoneType
from typing import Annotated, Any

from gridlite.gdi.message import Constraints, Message, Method, Nothing
from gridlite.gdi.messages.admin import HostFindings
from gridlite.gdi.messages.job_details import FilePart
from gridlite.model.jobs import Caller
from gridlite.model.runs import Address, RunKey
from gridlite.model.stored_names import stored_as

MAX_LOAD_VALUES = 1000
DeviceId = Annotated[str, Constraints(pattern=r"^([0-9]{1,6}|(GPU|MIG)-[A-Za-z0-9-]{1,64})$")]
DeviceIds = Annotated[tuple[DeviceId, ...], Constraints(max_length=1024)]
LoadValues = Annotated[dict[str, str], Constraints(max_length=MAX_LOAD_VALUES)]


@stored_as(unavailable_reason="trouble")
@dataclass(frozen=True, slots=True, kw_only=True)
class Load:
    values: LoadValues
    # What this host's sensors said of the pseudo-host `global`.
    global_values: LoadValues = field(default_factory=dict)
    # Whether all its load sensors have answered.
    sensed: bool = False
    # Why the host can take no jobs just now.
    unavailable_reason: Annotated[str, Constraints(max_length=5000)] = ""
    # Each name that CUDA has for a GPU that works. None if the host has no NVML.
    working_gpus: DeviceIds | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Hello:
    """An execd's first message on each connection to the master."""

    port: Annotated[int, Constraints(gt=0, lt=65536)]
    # Changes whenever the host may have forgotten a run: at a boot, or if it lost its directory.
    incarnation: str
    runs: tuple[RunKey, ...]
    load: Load
    uses_cgroups: bool = False
    # The first release does not send it.
    is_upgraded: bool = False
    gpus: DeviceIds = ()


@dataclass(frozen=True, slots=True)
class Relayed:
    """A user's request that an execd passes on, vouching for who made it."""

    caller: Caller
    id: int
    kind: str
    body: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    load_sensors: tuple[str, ...]
    load_report_time: float
    standbys: tuple[Address, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Acknowledge:
    """The master has spooled the run's report with this number."""

    key: RunKey
    number: int
    last: bool = False


@dataclass(frozen=True, slots=True)
class Shutdown:
    pass


class Renew(Message):
    """A host asks for its next certificate."""

    public_key: bytes


@stored_as(directories="folders")
@dataclass(frozen=True, slots=True, kw_only=True)
class Examine:
    """For `gridlite doctor`: what jobs will need on the host."""

    users: tuple[str, ...]
    directories: tuple[str, ...]
    programs: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOutput:
    """Part of a job's stdout or stderr, which is read with its owner's rights."""

    key: RunKey
    owner: str
    min_uid: int
    name: str
    is_array: bool
    cwd: str
    path: str
    # "o" or "e", as in the file's default name.
    letter: str
    # Negative to count from the end.
    offset: int
    # The file has all the job's tasks. While this one runs, `key` has its attempt.
    one_log: bool = False
    # The host that the job ran on, if that is not the one that reads.
    ran_on: str = ""


# What an execd asks. WELCOME is answered once the master has taken in its hello.
WELCOME = Method("welcome", Nothing, NoneType)
RENEWAL_DUE = Method("renewal_due", Nothing, bool)
# The reply is the certificate.
RENEW = Method("renew", Renew, bytes)
# What the master asks.
EXAMINE = Method("examine", Examine, HostFindings)
READ_FILE = Method("read_output", ReadOutput, FilePart)
