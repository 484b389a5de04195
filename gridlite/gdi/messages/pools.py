"""Pools: sets of like hosts that `gridlite scale` starts and stops as jobs come and go.

The master keeps the pools and their hosts, so the scaler can die at any moment. How a host is
started is the scaler's business alone: a site's options may hold secrets, and these are public.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from gridlite.gdi.message import Constraints, Message, Method, Nothing

MAX_POOL_HOSTS = 10_000
MAX_AT_ONCE = 200

Count = Annotated[int, Constraints(ge=0, le=MAX_POOL_HOSTS)]
Seconds = Annotated[float, Constraints(ge=0, le=366 * 86400)]
Text = Annotated[str, Constraints(max_length=2000)]
Names = Annotated[tuple[Text, ...], Constraints(max_length=MAX_POOL_HOSTS)]
# "asked": the provider may or may not have been told. "stopping": it can never run a job again.
HostPhase = Literal["asked", "started", "joined", "stopping"]


class PoolSettings(NamedTuple):
    """Spooled as a list, so fields may only be added at the end."""

    name: Text
    provider: Text
    slots: Annotated[int, Constraints(ge=1, le=1 << 20)]
    max_hosts: Count
    min_hosts: Count = 0
    idle: Seconds = 300
    # Bytes, or 0 if that is not known until a host reports it.
    memory: Annotated[int, Constraints(ge=0, lt=1 << 62)] = 0
    gpus: Annotated[int, Constraints(ge=0, le=1024)] = 0
    # As in an execution host's complex_values.
    complex_values: Text = ""
    queues: Names = ("all.q",)
    # For its hosts. Without any, they are numbered, and no number is used twice.
    names: Names = ()
    # How long a host lasts, or 0 if it does for ever, or that is not known.
    lifetime: Seconds = 0
    # For a host to join, or 0 for no limit.
    start_timeout: Seconds = 900
    # How long a host may be out of touch before the master gives it up, and before it gives up.
    lost_after: Seconds = 120
    leave_after: Seconds = 3600


class AddPool(Message):
    settings: PoolSettings


class ChangePool(Message):
    name: Text
    # "release" lets go of the hosts that run nothing, and starts none until the master's restart.
    verb: Literal["set", "pause", "resume", "remove", "release"]
    max_hosts: Count | None = None
    min_hosts: Count | None = None
    idle: Seconds | None = None


class PoolHostRow(NamedTuple):
    name: str
    phase: HostPhase
    # Seconds: since it was asked for, since a job ran on it or waited for it, and since the master
    # last had a connection to it.
    age: float
    unused: float
    away: float
    runs: int
    # A fresh host could run waiting jobs, which this one has too little time left for.
    is_outworn: bool
    # What the provider says of it, such as why it has not started.
    note: str


class PoolRow(Message):
    settings: PoolSettings
    # The host whose scaler looks after it, and whether that has been heard from lately.
    scaler: str
    is_watched: bool
    state: Literal["active", "paused", "removing"]
    hosts: list[PoolHostRow]
    # How many more hosts the waiting jobs would use.
    wanted: int
    # Failures in a row, the last one's cause, and the seconds since it.
    failures: int
    error: str
    failed_ago: float


class StartHosts(Message):
    pool: Text
    count: Annotated[int, Constraints(ge=1, le=MAX_AT_ONCE)]


class HostToken(NamedTuple):
    host: str
    # As from `gridlite token`, but for this host alone, and for one use.
    token: str


class HostUpdate(NamedTuple):
    host: Text
    # "retire" is not done if the host has been put to use meanwhile. "gone" forgets it.
    verb: Literal["started", "note", "retire", "failed", "lost", "gone"]
    text: Text = ""


class UpdateHosts(Message):
    updates: Annotated[tuple[HostUpdate, ...], Constraints(max_length=MAX_AT_ONCE)]
    # By pool, why its provider cannot be asked or cannot stop a host, or "" if it can again.
    troubles: tuple[tuple[Text, Text], ...] = ()


class PoolWait(NamedTuple):
    """What a pool is doing for a waiting job."""

    pool: str
    # How many hosts it waits for, and when the first of them was asked for, or 0 if none has been.
    hosts: int
    asked_at: float
    # Why there are no more: the pool is "full", "paused", "failing" or "unwatched"; or "".
    obstacle: str
    # The last failure, or what the provider says of a host.
    text: str


PoolWaits = Sequence[PoolWait]

ADD_POOL = Method("add_pool", AddPool, PoolRow)
CHANGE_POOL = Method("change_pool", ChangePool, PoolRow)
LIST_POOLS = Method("list_pools", Nothing, list[PoolRow])
# For a scaler: its own pools, once the master has worked out what the waiting jobs would use.
SURVEY_POOLS = Method("survey_pools", Nothing, list[PoolRow])
# It may give fewer hosts, as the cap holds whatever a scaler asks.
START_HOSTS = Method("start_hosts", StartHosts, list[HostToken])
# The reply has the hosts whose phase has changed.
UPDATE_HOSTS = Method("update_hosts", UpdateHosts, list[str])
