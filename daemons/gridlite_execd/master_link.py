"""execd's connection to the master."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from gridlite.cell import Cell
from gridlite.errors import Denied, ProtocolError, Refusal, Unreachable
from gridlite.gdi.client import jittered
from gridlite.gdi.codec import dump, parse
from gridlite.gdi.frames import Frame
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.execd import WELCOME, Acknowledge, Examine, Hello, Load, Settings
from gridlite.gdi.server.connection import Connection, in_background
from gridlite.model.jobs import Caller
from gridlite.model.runs import DesiredState
from gridlite.system import systemd
from gridlite_execd.doctor import examine
from gridlite_execd.gpus import GpuWatch
from gridlite_execd.keys import HostKeys
from gridlite_execd.load import LoadWatch
from gridlite_execd.master_discovery import Masters
from gridlite_execd.runs import Runs

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.05
LONGEST_RETRY_SECONDS = 2
# A user's request makes execd try the master at once, and waits this long for that.
RECONNECT_SECONDS = 1


class _Link(Connection):
    def __init__(self, on_frame: Callable[[Connection, Frame], None]) -> None:
        super().__init__()
        self._on_frame = on_frame

    def on_frame(self, frame: Frame) -> None:
        self._on_frame(self, frame)


class MasterLink:
    def __init__(
        self, cell: Cell, keys: HostKeys, runs: Runs, shut_down: Callable[[], None]
    ) -> None:
        self.load = LoadWatch(cell, self._send_load)
        # Set once the first attempt to connect is over, whichever way it went.
        self.tried = asyncio.Event()
        self._cell = cell
        self._gpus = GpuWatch(cell, lambda: bool(runs.keys()), self._send_load)
        self._keys = keys
        self._masters = Masters(cell, keys)
        self._runs = runs
        runs.on_availability_change = self._send_load
        self._shut_down = shut_down
        self._link: Connection | None = None
        self._last_error = "not connected yet"
        self._hurry = asyncio.Event()
        self._epoch = 0
        self._lost_at = time.monotonic()

    async def relay(self, caller: Caller, frame: Frame) -> object:
        if self._link is None:
            self.tried.clear()
            self._hurry.set()
            await _wait_at_most(self.tried, RECONNECT_SECONDS)
        if self._link is None:
            raise Unreachable(
                f"{self._cell.host} has no connection to the master: {self._last_error}"
            )
        await (link := self._link).drained()
        body = {"caller": dump(caller), "id": frame.id, "kind": frame.kind, "body": frame.body}
        return await link.request("relay", body)

    async def stay_connected(self) -> None:
        await self._gpus.start()
        delay = FIRST_RETRY_SECONDS
        while True:
            is_refused = False
            try:
                await self._converse()
                error, delay = "the connection was lost", FIRST_RETRY_SECONDS
            except Refusal as refusal:
                error, delay = refusal.message, min(delay * 2, LONGEST_RETRY_SECONDS)
                is_refused = isinstance(refusal, Denied)
            if self._should_leave(time.monotonic() - self._lost_at, is_refused):
                log.warning("leaving, for want of a master: %s", error)
                self._shut_down()
            if error != self._last_error:
                log.warning("no master: %s", error)
            self._last_error = error
            self.tried.set()
            self._hurry.clear()
            await asyncio.sleep(FIRST_RETRY_SECONDS)
            await _wait_at_most(self._hurry, jittered(delay))

    def _should_leave(self, seconds_alone: float, is_refused: bool) -> bool:
        """Only a pool's host does, as it costs money. With jobs or results it waits longer."""
        patience = self._cell.settings.get(
            "leave_after" if self._runs.keys() else "leave_idle_after"
        )
        return bool(patience) and (is_refused or seconds_alone > float(patience or 0))

    async def _converse(self) -> None:
        link, address = await self._masters.dial(lambda: _Link(self._on_frame))
        alive = in_background(link.keep_alive())
        chores = [in_background(self._masters.await_successor(address, lambda: self._epoch))]
        chores[0].add_done_callback(lambda _: link.transport.abort())
        try:
            hello = Hello(
                port=self._cell.execd_port,
                incarnation=self._runs.incarnation,
                runs=self._runs.keys(),
                load=self._load_now(),
                uses_cgroups=bool(systemd.jobs_cgroup()),
                is_upgraded=True,
                gpus=self._gpus.ids,
            )
            link.send("hello", dump(hello))
            self._runs.connect(link.send)
            await link.call(WELCOME, Nothing())
            log.info("connected to the master at %s", address.host)
            self._link, self._last_error = link, ""
            self.tried.set()
            chores.append(in_background(self._keys.keep_fresh(link)))
            await alive
        finally:
            self._lost_at = time.monotonic() if self._link else self._lost_at
            self._link = None
            self._runs.connect(None)
            link.transport.abort()
            for chore in chores:
                chore.cancel()

    def _on_frame(self, link: Connection, frame: Frame) -> None:
        if frame.epoch < self._epoch:
            raise ProtocolError(f"epoch {frame.epoch} is over: there is a master of {self._epoch}")
        self._epoch = frame.epoch
        match frame.kind:
            case "order":
                self._runs.on_start(frame.body)
            case "acknowledge":
                self._runs.on_acknowledge(parse(Acknowledge, frame.body))
            case "control":
                self._runs.on_desired_state(parse(DesiredState, frame.body))
            case "settings":
                self.load.configure(settings := parse(Settings, frame.body))
                self._masters.remember(settings.standbys)
            case "examine":
                needs = parse(Examine, frame.body)
                link.serve(frame, lambda: asyncio.to_thread(examine, self._cell, needs))
            case "read_output":
                link.serve(frame, lambda: self._runs.output.read(frame.body))
            case "shutdown":
                self._shut_down()
            case _:
                log.warning("ignored a message of kind %r", frame.kind[:40])

    def _load_now(self) -> Load:
        return replace(
            self.load.current(),
            unavailable_reason=self._runs.unavailable_reason,
            working_gpus=self._gpus.working,
        )

    def _send_load(self) -> None:
        if self._link:
            self._link.send("load", dump(self._load_now()))


async def _wait_at_most(event: asyncio.Event, seconds: float) -> None:
    try:
        await asyncio.wait_for(event.wait(), seconds)
    except TimeoutError:
        return
