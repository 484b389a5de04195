"""Pools of hosts that come and go, and those hosts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gridlite.gdi.messages.pools import HostPhase, PoolSettings
from gridlite_master.core.state.jobs import CategoryKey


class Shape(NamedTuple):
    """What a host of a pool has."""

    slots: int
    gpus: int
    # Seconds, or 0 for no end.
    lifetime: float
    load: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    settings: PoolSettings
    scaler: str
    state: Literal["active", "paused", "removing"] = "active"
    # That of the last host to join, which is a better guess at the next than the settings are.
    seen: Shape | None = None
    # In a row: starts that failed, and hosts that ran none of the jobs that they were started for.
    failures: int = 0
    wasted: int = 0
    failed_at: float = 0
    error: str = ""

    @property
    def group(self) -> str:
        return f"@{self.settings.name}"


@dataclass(frozen=True, slots=True, kw_only=True)
class PoolHost:
    pool: str
    # It rises with each host of its pool.
    number: int
    asked_at: float
    phase: HostPhase = "asked"
    # The hash of its token, until that has been used.
    digest: str = ""
    joined_at: float = 0
    # 0 if it has no end.
    ends_at: float = 0
    note: str = ""


@dataclass(slots=True)
class HostDemand:
    """Which hosts the waiting jobs would use. It is worked out for the scaler, and not spooled."""

    # By pool, how many more.
    wanted: dict[str, int] = field(default_factory=dict)
    # Those that there are already, or that have been asked for.
    needed: set[str] = field(default_factory=set)
    outworn: set[str] = field(default_factory=set)
    # By category and pool: how many hosts it waits for, and the oldest that has been asked for.
    awaited: dict[CategoryKey, dict[str, tuple[int, str]]] = field(default_factory=dict)


@dataclass(slots=True)
class Scaling:
    """What the master knows of the scalers' work, and need not keep. Times are of `uptime`."""

    demand: HostDemand = field(default_factory=HostDemand)
    # By pool.
    surveyed_at: dict[str, float] = field(default_factory=dict)
    troubles: dict[str, str] = field(default_factory=dict)
    released: set[str] = field(default_factory=set)
    # By host: when a job last ran on it or waited for it, and whether one has run there.
    used_at: dict[str, float] = field(default_factory=dict)
    have_worked: set[str] = field(default_factory=set)
    # Those that were asked for because jobs waited, rather than for the pool's minimum.
    for_jobs: set[str] = field(default_factory=set)
