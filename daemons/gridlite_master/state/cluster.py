"""The whole of the master's state."""

import hashlib
from collections import Counter as Tally
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gridlite.model.config.store import Objects
from gridlite.model.jobs import Caller
from gridlite.model.runs import RunKey
from gridlite.model.site import Site
from gridlite_master.state.effects import Effects, Message
from gridlite_master.state.hosts import Host, QueueState
from gridlite_master.state.jobs import Counter, Demand, Job, Run, WaitingLine
from gridlite_master.state.layout import Layout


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


class Cluster:
    # Both are set by `transitions.configure`.
    layout: Layout
    objects: Objects

    def __init__(self, master_host: str, credential_for: Callable[[str], bytes]) -> None:
        self.master_host = master_host
        self.credential_for = credential_for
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
        # Counts the events that may let a job fit which did not: an end, a host, a new setting.
        self.openings = 0
        self.wants_scheduling = False
        # A heap of (time, job id), for jobs that wait for a time.
        self.alarm_clock: list[tuple[float, int]] = []
        self.ledger: dict[Counter, float] = {}

        self.hosts: dict[str, Host] = {}
        self.global_host = self.host("global")
        self.down_hosts: set[str] = set()
        # Every load value that a sensor has reported.
        self.sensed_names: set[str] = set()
        self.queue_states: dict[str, QueueState] = {}
        # By host, the serial number of the one certificate that it may use.
        self.members: dict[str, str] = {}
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
        self.effects.changed.add((kind, str(key)))

    def tell(self, host: Host, kind: str, body: object) -> None:
        """A host that is down is told nothing now, and everything when it is back."""
        if host.is_up:
            self.effects.messages.append(Message(host.name, host.session, kind, body))

    def note_opening(self) -> None:
        self.openings += 1
        self.wants_scheduling = True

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
