"""Reports the host's load, and reads its load sensors."""

import asyncio
import contextlib
import logging
import os
import re
import signal
from collections.abc import Callable

from gridlite.cell import Cell
from gridlite.gdi.messages.execd import MAX_LOAD_VALUES, Load, Settings
from gridlite.gdi.server.connection import in_background
from gridlite.model.units import parse_memory
from gridlite.system.host_aliases import read_host_aliases
from gridlite.system.load_values import builtin_values

log = logging.getLogger(__name__)

SENSOR_SECONDS = 60
MAX_SENSOR_LINE = 1024
MAX_SENSOR_LINES = 10_000
MAX_SENSED_VALUES = MAX_LOAD_VALUES // 2
SHORTEST_INTERVAL = 1


class _Sensor:
    """A program that answers each newline with begin, lines of host:name:value, and end."""

    def __init__(self, path: str, cell: Cell) -> None:
        self.path = path
        self.values: dict[str, str] = {}
        self.global_values: dict[str, str] = {}
        self.has_answered = False
        self._cell = cell
        self._own_names: set[str] = set()
        self._process: asyncio.subprocess.Process | None = None
        self._modified = 0.0
        self._problem = ""

    async def measure(self) -> None:
        try:
            async with asyncio.timeout(SENSOR_SECONDS):
                await self._ask()
            self._problem = ""
        except (OSError, ValueError) as error:
            if (problem := str(error) or "it did not answer") != self._problem:
                log.warning("load sensor %s: %s", self.path, problem)
            self._problem = problem
            self.stop()

    def stop(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process = None

    async def _ask(self) -> None:
        if (modified := os.stat(self.path).st_mtime) != self._modified:
            self.stop()
            self._modified = modified
        if not self._process:
            self._own_names = await asyncio.to_thread(_names_of, self._cell)
        process = self._process = self._process or await asyncio.create_subprocess_exec(
            self.path,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
            limit=MAX_SENSOR_LINE,
        )
        assert process.stdin and process.stdout
        if process.stdin.is_closing():
            raise ValueError("it has ended")
        process.stdin.write(b"\n")
        own: dict[str, str] = {}
        shared: dict[str, str] = {}
        for _ in range(MAX_SENSOR_LINES):
            if not (data := await process.stdout.readline()):
                raise ValueError("it has ended")
            if (line := data.decode(errors="replace").strip()) == "end":
                self.values, self.global_values, self.has_answered = own, shared, True
                return
            if found := re.fullmatch(r"([^:]+):([^:]+):(.*)", line):
                host, name, value = (part.strip() for part in found.groups())
                if host == "global":
                    shared[name] = value
                elif _short(host) in self._own_names:
                    own[name] = value
        raise ValueError(f"it wrote {MAX_SENSOR_LINES} lines without an end")


def _names_of(cell: Cell) -> set[str]:
    own = {_short(cell.host), _short(os.uname().nodename)}
    lines = (set(map(_short, names)) for names in read_host_aliases(cell.common))
    return own.union(*(names for names in lines if names & own))


def _short(host: str) -> str:
    return host.lower().partition(".")[0]


def _own_part(cell: Cell, values: dict[str, str]) -> dict[str, str]:
    """A pool's host may have only a part of its machine."""
    if slots := cell.settings.get("processors"):
        values["num_proc"] = slots
    if memory := int(cell.settings.get("memory", 0)):
        for name in "mem_total", "mem_free", "virtual_total", "virtual_free":
            values[name] = f"{min(parse_memory(values[name]), memory) / (1 << 20):f}M"
    return values


class LoadWatch:
    def __init__(self, cell: Cell, report: Callable[[], None]) -> None:
        self._cell = cell
        self._report = report
        self._settings: Settings | None = None
        self._sensors: list[_Sensor] = []
        self._tasks: list[asyncio.Task[None]] = []

    def current(self) -> Load:
        own = [pair for sensor in self._sensors for pair in sensor.values.items()]
        shared = [pair for sensor in self._sensors for pair in sensor.global_values.items()]
        return Load(
            values=_own_part(self._cell, builtin_values()) | dict(own[:MAX_SENSED_VALUES]),
            global_values=dict(shared[:MAX_SENSED_VALUES]),
            sensed=self._settings is not None and all(s.has_answered for s in self._sensors),
        )

    def configure(self, settings: Settings) -> None:
        if settings != self._settings:
            self.stop()
            self._settings = settings
            self._sensors = [_Sensor(path, self._cell) for path in settings.load_sensors]
            interval = max(settings.load_report_time, SHORTEST_INTERVAL)
            # Each at its own pace, so that a sensor that hangs holds nothing else back.
            watched = None, *self._sensors
            self._tasks = [in_background(self._watch(sensor, interval)) for sensor in watched]

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        for sensor in self._sensors:
            sensor.stop()

    async def _watch(self, sensor: _Sensor | None, interval: float) -> None:
        while True:
            if sensor:
                await sensor.measure()
            self._report()
            await asyncio.sleep(interval)
