"""The whole of the master's state: configuration, jobs, runs, hosts, and indexes over them."""

import math
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable
from typing import Literal, NamedTuple

from gridlite.model.config.store import Objects
from gridlite.model.runs import Address, RunKey
from gridlite_master.core.config.resolved import ResolvedConfig
from gridlite_master.core.state.advance_reservations import AdvanceReservation, Maintenance
from gridlite_master.core.state.backfill import BackfillReservation, ReservedIndex
from gridlite_master.core.state.blobs import Blobs, BytesHeld
from gridlite_master.core.state.changes import Changes
from gridlite_master.core.state.claims import Claim
from gridlite_master.core.state.effects import Effects, HostMessage
from gridlite_master.core.state.host_failures import HostFailures
from gridlite_master.core.state.hosts import Host, QueueState
from gridlite_master.core.state.job_names import JobNames
from gridlite_master.core.state.jobs import Category, CategoryKey, Job, ResourceKey, Run, SortKey
from gridlite_master.core.state.logins import KeyedSubmission, Login
from gridlite_master.core.state.pools import Pool, PoolHost, Scaling
from gridlite_master.core.state.predecessors import PredecessorGroup
from gridlite_master.core.state.queue_index import QueueIndex
from gridlite_master.core.state.scheduling import FairShareUsage, Statistics
from gridlite_master.core.state.spooled import RecordKind, SpooledDict, SpooledQueue
from gridlite_master.core.state.timeline import Agenda, Timeline


class Token(NamedTuple):
    expires_at: float
    host: str


class FinishedJob(NamedTuple):
    id: int
    name: str
    owner: str
    submitted_at: float
    slots: int
    tasks: str


class _Runs(SpooledDict[RunKey, Run]):
    def _spooled_part(self, value: Run) -> object:
        return value.record


class Cluster:
    """What is in a `SpooledDict` or behind a property is spooled. The rest is derived from that."""

    # Set by `requests.configure.install`.
    queue_index: QueueIndex

    def __init__(self) -> None:
        # While a master runs, this is true only inside `Engine.transaction`.
        self.is_writable = True
        note = self._note_change
        self._objects: Objects = {}
        self._authority = b""
        self._epoch = 0
        self._next_job_id = 1
        # Makes a run's certificate and key.
        self.credential_for: Callable[[str], bytes] = str.encode
        # The engine sets both before each event. `now` is the wall clock, which an admin may set
        # back. Durations use `uptime`, which is monotonic.
        self.now = 0.0
        self.uptime = 0.0
        self.effects = Effects()

        # In the order of their ids.
        self.jobs = SpooledDict[int, Job](note, "job", "progress")
        self.jobs_per_user: Counter[str] = Counter()
        self.runs = _Runs(note, "run")
        # By user, for those that have jobs.
        self.job_names: dict[str, JobNames] = {}
        # By job, those that list it as a predecessor, and the groups that it is a member of.
        self.successors: dict[int, set[int]] = {}
        # By job, those of its successors that wait for it task by task.
        self.array_successors: dict[int, set[int]] = {}
        self.groups_of: dict[int, list[PredecessorGroup]] = {}
        self.predecessor_groups = SpooledDict[str, PredecessorGroup](note, "predecessors")
        # By owner, pattern and `must_succeed`, the newest group of the jobs that it names.
        self.groups_by_pattern: dict[tuple[str, str, bool | None], PredecessorGroup] = {}
        # The jobs that have a failed task, and are not over.
        self.failing_jobs: set[int] = set()
        self.finished: deque[FinishedJob] = deque()
        self.bytes_held = BytesHeld()
        self.blobs = Blobs(note, self.bytes_held)

        self.categories: dict[CategoryKey, Category] = {}
        # By user, the sort key of the first job in each of their categories, sorted.
        self.category_heads: dict[str, list[SortKey]] = {}
        self.changes = Changes()
        self.wants_scheduling = False
        # The scheduler's own index of the waiting jobs, which it makes when it first runs.
        self.backlog: object = None
        # By user and project. A new entry makes the tickets stale.
        self.fair_shares: dict[tuple[str, str], FairShareUsage] = {}
        # By `FairShareUsage.key`. Usage changes all the time, so it is copied here now and then.
        self.saved_usage = SpooledDict[str, float](note, "usage")
        self.all_tickets = 0.0
        self.tickets_are_stale = False
        # How many have been given an estimate since the tickets were last distributed.
        self.estimated_tickets = 0
        # Oldest first.
        self.reservations: dict[Category, BackfillReservation] = {}
        self.reserved = ReservedIndex()
        self.advance_reservations = SpooledDict[int, AdvanceReservation](note, "reservation")
        self.maintenance = SpooledDict[int, Maintenance](note, "maintenance")
        # Of each of those two kinds, and by a pool's group, the number of its last host.
        self.last_ids = SpooledDict[str, int](note, "last_id")
        self.timeline = Timeline(self._runs_holding)
        self.agenda = Agenda()
        # By job, the room that guests are leaving for it; and how many claims each host has.
        self.claims: dict[int, dict[Claim, None]] = {}
        self.claimed_hosts: Counter[str] = Counter()
        # The runs that have a `preemption`, and some that had one until the last tick.
        self.preempted: dict[Run, None] = {}
        # Counts the changes that may make room for a job that could never fit.
        self.capacity_epoch = 0
        self.statistics = Statistics()
        self.ticks = 0
        # `now` less `uptime` at the last tick. It falls when the wall clock is set back.
        self.clock_offset = -math.inf
        # Heaps of (time, job id): for -a on the wall clock, and for backoffs on that of `uptime`.
        self.wakeups: list[tuple[float, int]] = []
        self.retries: list[tuple[float, int]] = []
        self.debited: dict[ResourceKey, float] = {}

        self.hosts = SpooledDict[str, Host](note, "host")
        self.global_host = self.host("global")
        self.down_hosts: set[str] = set()
        self.host_failures = HostFailures()
        # By host that is up, on the clock of `uptime`.
        self.connected_at: dict[str, float] = {}
        # Every load value that a sensor has reported.
        self.sensed_names: set[str] = set()
        self.queue_states = SpooledDict[str, QueueState](note, "queue")
        # By host, the random id that its certificate must carry. Joining again changes it.
        self.members = SpooledDict[str, str](note, "member")
        # By accounting file, how many of its records have been imported.
        self.imported = SpooledDict[str, int](note, "imported")
        self.standbys = SpooledDict[str, Address](note, "standby")
        # By the hash of its secret. One for a group also has an entry HASH/HOST for each host.
        self.tokens = SpooledDict[str, Token](note, "token")
        self.pools = SpooledDict[str, Pool](note, "pool")
        self.pool_hosts = SpooledDict[str, PoolHost](note, "pool_host")
        self.scaling = Scaling()
        # By the hash of its secret.
        self.logins = SpooledDict[str, Login](note, "login")
        # By user and key. Oldest first.
        self.submit_keys = SpooledQueue[str, KeyedSubmission](note, "submit_key")
        # By user and request id: when it was answered, and the packed answer. Oldest first.
        self.reply_cache = SpooledQueue[str, tuple[float, bytes]](note, "receipt")

    def _note_change(self, kind: RecordKind, key: Hashable = "") -> None:
        if not self.is_writable:
            raise RuntimeError(f"the record {kind} {key} is changed outside of a transaction")
        self.effects.changed[kind, key] = None

    @property
    def objects(self) -> Objects:
        """The configuration, as qconf shows it. It is replaced, and never changed in place."""
        return self._objects

    @objects.setter
    def objects(self, objects: Objects) -> None:
        # An edit shares what it has not changed, so identity tells what to write.
        for kind in self._objects | objects:
            old, new = self._objects.get(kind, {}), objects.get(kind, {})
            for name in old | new if old is not new else ():
                if old.get(name) is not new.get(name):
                    self._note_change("object", f"{kind}/{name}")
        self._objects = objects

    @property
    def authority(self) -> bytes:
        """The certificate and the key of the cluster's CA."""
        return self._authority

    @authority.setter
    def authority(self, authority: bytes) -> None:
        self._note_change("authority")
        self._authority = authority

    @property
    def epoch(self) -> int:
        """Rises each time a master takes over. Hosts refuse a master with an older epoch."""
        return self._epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._note_change("counters")
        self._epoch = epoch

    @property
    def next_job_id(self) -> int:
        return self._next_job_id

    @next_job_id.setter
    def next_job_id(self, id: int) -> None:
        self._note_change("counters")
        self._next_job_id = id

    @property
    def config(self) -> ResolvedConfig:
        return self.queue_index.config

    def host(self, name: str) -> Host:
        if name not in self.hosts:
            self.hosts[name] = Host(name)
        return self.hosts[name]

    def new_id(self, kind: Literal["reservation", "maintenance"]) -> int:
        taken = self.maintenance if kind == "maintenance" else self.advance_reservations
        self.last_ids[kind] = max([self.last_ids.get(kind, 0), *taken]) + 1
        return self.last_ids[kind]

    def _runs_holding(self, resource_key: ResourceKey) -> Iterable[Run]:
        if resource_key[0] in ("host", "queue"):
            return self.hosts[resource_key[1].rpartition("@")[2]].runs.values()
        return self.runs.values()

    def used(self, resource_key: ResourceKey) -> float:
        return self.debited.get(resource_key, 0)

    def tell(self, host: Host, kind: str, body: object) -> None:
        """Queues a message. A host that is down gets none: `on_hello` brings it up to date."""
        if host.is_up:
            self.effects.messages.append(HostMessage(host.name, host.session, kind, body))

    def fair_share_of(self, user: str, project: str) -> FairShareUsage:
        if (user, project) not in self.fair_shares:
            self.fair_shares[user, project] = FairShareUsage(user, project, settled_at=self.uptime)
        return self.fair_shares[user, project]
