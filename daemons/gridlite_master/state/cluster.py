"""The whole of the master's state."""

import hashlib
from collections import Counter as Tally
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gridlite.model.config.store import Objects
from gridlite.model.jobs import Caller
from gridlite.model.runs import Address, RunKey
from gridlite.model.site import Site
from gridlite_master.state.accounts import Account
from gridlite_master.state.effects import Effects, Message
from gridlite_master.state.hosts import Host, QueueState
from gridlite_master.state.jobs import Counter, Demand, Job, Place, Run, WaitingLine
from gridlite_master.state.layout import Layout
from gridlite_master.state.openings import Openings
from gridlite_master.state.reservations import Reservation
from gridlite_master.state.statistics import Statistics


@dataclass(slots=True)
class Blob:
    """A script or an environment, kept once however many jobs have it."""

    data: bytes
    digest: str
    users: int = 0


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


class Pass(NamedTuple):
    # A heap of (minus the priority, id, place, user): each user's next job to try.
    turns: list[tuple[float, int, Place, str]]
    # The jobs that have not fitted.
    blocked: list[int]


class Cluster:
    # Both are set by `transitions.configure`.
    layout: Layout
    objects: Objects

    def __init__(self) -> None:
        # The CA's certificate and key, and what makes a run's credential from them.
        self.authority = b""
        self.credential_for: Callable[[str], bytes] = str.encode
        # The edge sets both before each event. Durations use `uptime`, which never steps.
        self.now = 0.0
        self.uptime = 0.0
        self.effects = Effects()

        self.epoch = 0
        self.next_job_id = 1
        # In the order of their ids.
        self.jobs: dict[int, Job] = {}
        self.jobs_per_user: Tally[str] = Tally()
        self.runs: dict[RunKey, Run] = {}
        self.successors: dict[int, set[int]] = {}
        self.finished: deque[FinishedJob] = deque()
        self.blobs: dict[str, Blob] = {}
        self._blobs_by_data: dict[bytes, Blob] = {}
        self._owners: dict[Caller, Caller] = {}

        self.lines: dict[Demand, WaitingLine] = {}
        # By user, the places of their lines' first jobs, in order.
        self.heads: dict[str, list[Place]] = {}
        self.openings = Openings()
        self.wants_scheduling = False
        # A pass of the scheduler that has been put off half-way.
        self.unfinished_pass: Pass | None = None
        # By user and project. A newcomer makes the tickets stale.
        self.accounts: dict[tuple[str, str], Account] = {}
        self.all_tickets = 0.0
        self.tickets_are_stale = False
        # Oldest first.
        self.reservations: dict[WaitingLine, Reservation] = {}
        self.reservation_epoch = 0
        # Counts the changes that may make room for a job that could never fit.
        self.capacity_epoch = 0
        self.statistics = Statistics()
        self.ticks = 0
        # A heap of (time, job id), for jobs that wait for a time.
        self.alarm_clock: list[tuple[float, int]] = []
        self.ledger: dict[Counter, float] = {}

        self.hosts: dict[str, Host] = {}
        self.global_host = self.host("global")
        self.down_hosts: set[str] = set()
        # Every load value that a sensor has reported.
        self.sensed_names: set[str] = set()
        self.queue_states: dict[str, QueueState] = {}
        # By host, the membership that its certificate must name.
        self.members: dict[str, str] = {}
        # By accounting file, how many of its records have been imported.
        self.imported: dict[str, int] = {}
        self.standbys: dict[str, Address] = {}
        # By the hash of its secret.
        self.tokens: dict[str, Token] = {}
        # By user and request id: when it was answered, and the packed answer. Oldest first.
        self.receipts: OrderedDict[str, tuple[float, bytes]] = OrderedDict()

    @property
    def site(self) -> Site:
        return self.layout.site

    def host(self, name: str) -> Host:
        if name not in self.hosts:
            self.hosts[name] = Host(name)
        return self.hosts[name]

    def used(self, counter: Counter) -> float:
        return self.ledger.get(counter, 0)

    def save(self, kind: str, key: object = "") -> None:
        self.effects.changed[kind, str(key)] = None

    def tell(self, host: Host, kind: str, body: object) -> None:
        """A host that is down is told nothing now, and everything when it is back."""
        if host.is_up:
            self.effects.messages.append(Message(host.name, host.session, kind, body))

    def note_opening(self, host: str | None = None) -> None:
        self.openings.note(host)
        self.wants_scheduling = True

    def account(self, user: str, project: str) -> Account:
        if (user, project) not in self.accounts:
            self.accounts[user, project] = Account(user, project, settled_at=self.uptime)
        return self.accounts[user, project]

    def shared_owner(self, owner: Caller) -> Caller:
        return self._owners.setdefault(owner, owner)

    def keep_blob(self, data: bytes) -> bytes:
        if not data:
            return data
        if (blob := self._blobs_by_data.get(data)) is None:
            blob = Blob(data, hashlib.sha256(data).hexdigest())
            self._blobs_by_data[data] = self.blobs[blob.digest] = blob
            self.save("blob", blob.digest)
        blob.users += 1
        return blob.data

    def drop_blob(self, data: bytes) -> None:
        if not data:
            return
        blob = self._blobs_by_data[data]
        blob.users -= 1
        if not blob.users:
            del self._blobs_by_data[data], self.blobs[blob.digest]
            self.save("blob", blob.digest)

    def digest_of(self, data: bytes) -> str:
        return self._blobs_by_data[data].digest if data else ""
