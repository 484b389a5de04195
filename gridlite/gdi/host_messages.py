"""What the master and an execd tell each other, besides orders, controls and reports."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from gridlite.model.runs import RunKey

MAX_LOAD_VALUES = 1000
LoadValues = Annotated[dict[str, str], Field(max_length=MAX_LOAD_VALUES)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Load:
    values: LoadValues
    # What this host's sensors said of the pseudo-host `global`.
    global_values: LoadValues = field(default_factory=dict)
    # Whether all its load sensors have answered.
    sensed: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Hello:
    port: Annotated[int, Field(gt=0, lt=65536)]
    # Changes whenever the host may have forgotten a run: at a boot, or if its folder is lost.
    incarnation: str
    runs: tuple[RunKey, ...]
    load: Load


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    load_sensors: tuple[str, ...]
    load_report_time: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Acknowledge:
    """The report with this number is on the master's disk."""

    key: RunKey
    number: int
    last: bool = False


@dataclass(frozen=True, slots=True)
class Shutdown:
    pass
