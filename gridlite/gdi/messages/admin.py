"""Running the cluster: its state of health, its members and its backups."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

from gridlite.gdi.message import EMPTY, Constraints, Message, Method, Nothing, Number, Port
from gridlite.gdi.messages.pools import PoolRow


class HostSlots(NamedTuple):
    name: str
    is_up: bool
    used: int
    slots: int


class ConnectedHost(Message):
    address: tuple[str, int]
    uses_cgroups: bool
    # Why it takes no jobs just now, or "". The first release reads it by this name.
    trouble: str


class Condition(Message):
    """Why a queue instance or a host takes no jobs, or none of one user's."""

    # A word such as "disabled", "error" or "down". The admin's guide lists them.
    state: str
    host: str
    # Empty if it is the host's condition.
    queue: str = ""
    # Who has disabled or suspended the queue, or to whom the host is closed.
    user: str = ""
    # 0 if that is not known.
    since: float = 0
    reason: str = ""


class QueueTotals(Message):
    name: str
    # Those that are open take jobs.
    hosts: int
    open_hosts: int
    slots: int
    open_slots: int
    used: int


class ClusterStatus(Message):
    version: str
    master: str
    spool: str
    standbys: list[str]
    jobs: int
    runs: int
    hosts: list[HostSlots]
    connected: dict[str, ConnectedHost]
    # Why the master takes no new work just now, or "". The first release reads it by this name.
    trouble: str
    # For how many seconds a host's certificate is good.
    certificate_time: float
    queues: Sequence[QueueTotals] = ()
    conditions: Sequence[Condition] = ()
    conditions_left_out: int = 0
    pools: Sequence[PoolRow] = ()


class Ping(Message):
    host: str
    port: Port


class LimitUse(NamedTuple):
    """The counters of one `gridlite.gdi.server.limits.Limit`."""

    name: str
    used: int
    limit: int
    peak: int
    refusals: int


class DaemonReport(Message):
    # "qmaster" or "execd".
    daemon: str
    started_at: float
    # How many file descriptors are open, and how many may be.
    descriptors: tuple[int, int]
    # The daemon's limits. The first release reads them by this name.
    bounds: list[LimitUse]
    # Only a master has one: the number that tells it from earlier masters of the cluster.
    epoch: int = 0


class OfHost(Message):
    # Empty for the master itself.
    host: str


class Finding(NamedTuple):
    """Something that `gridlite doctor` wants fixed."""

    # One of doctor's headings.
    topic: str
    problem: str
    cure: str


class HostFindings(Message):
    # By the host's own clock.
    time: float
    version: str
    # When its certificate expires.
    valid_until: float
    findings: list[Finding]


class HostExamination(Message):
    # By the master's clock.
    asked_at: float
    answered_at: float
    found: HostFindings


class NewToken(Message):
    seconds: Annotated[float, Constraints(gt=0, le=366 * 86400)]
    # If set, only this host may use the token. A host needs such a token to join under a name that
    # is in use or that has admin rights.
    host: str = ""
    # In place of `host`: names, patterns and @groups. Each host that they stand for now may use
    # the token once. Those that have joined are left out, unless `rejoin` is set.
    hosts: Annotated[tuple[str, ...], Constraints(max_length=20_000)] = ()
    rejoin: bool = False


class Enrol(Message):
    host: str
    public_key: bytes
    # None for a host that only submits.
    slots: Annotated[int, Constraints(ge=0, le=1 << 20)] | None
    secret: str = ""
    # `slots` is only the number of its cores: nobody has said that it should run jobs.
    slots_are_default: bool = False
    # For a pool's host that lasts only so long.
    seconds_left: Annotated[float, Constraints(ge=0, le=3660 * 86400)] = 0


class Enrolled(Message):
    certificate: bytes
    # The certificate of the cluster's CA.
    authority: bytes
    # The settings of the cell's bootstrap file.
    bootstrap: dict[str, str]
    # By queue, the host's slots in it.
    queues: Mapping[str, int] = EMPTY
    # The configuration had the host already, so its queues and slots were left alone.
    was_configured: bool = False
    is_new_submit_host: bool = False
    # The one user of a private cluster.
    owner: str = ""


class AddStandby(Message):
    port: Port


class Backup(Message):
    # Empty to begin one.
    id: str = ""
    offset: Number = 0


class BackupPart(Message):
    id: str
    # Empty at the end.
    data: bytes


class ImportAccounting(Message):
    # Names the file, so that importing it again adds only what is new.
    source: Annotated[str, Constraints(max_length=64)]
    # How many of the file's records come before `lines`.
    position: Number = 0
    lines: Annotated[tuple[str, ...], Constraints(max_length=1000)] = ()
    # New jobs get ids above this one too.
    last_job_id: Number = 0


# The master answers for itself with its findings alone.
Examination = HostExamination | list[Finding]

STATUS = Method("status", Nothing, ClusterStatus)
# Has the master ping a daemon for the caller.
PING = Method("ping", Ping, DaemonReport)
# What one daemon asks another, on a connection made for that.
REPORT_SELF = Method("ping", Nothing, DaemonReport)
# One method, whose reply depends on the host. The master serves EXAMINE_HOST, and a client calls
# the one of the next two that has the reply it expects.
EXAMINE_HOST: Method[OfHost, Examination] = Method("examine_host", OfHost, union=Examination)
EXAMINE_MASTER = Method(EXAMINE_HOST.name, OfHost, list[Finding])
EXAMINE_OTHER = Method(EXAMINE_HOST.name, OfHost, HostExamination)
# The reply is the token.
NEW_TOKEN = Method("new_token", NewToken, str)
ENROL = Method("enrol", Enrol, Enrolled)
# Makes the caller's host a standby master. The reply is the spool's URL.
ADD_STANDBY = Method("add_standby", AddStandby, str)
BACKUP = Method("backup", Backup, BackupPart)
# The reply is how many of the file's records the cluster now has.
IMPORT_ACCOUNTING = Method("import_accounting", ImportAccounting, int)
