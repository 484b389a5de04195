"""Takes runs from execd, and sees each through.

The daemon keeps all the host's batch runs. A run that may have qrsh streams gets a shepherd to
itself, forked from the daemon, so that those streams outlive both daemons. When it is short of
descriptors, it forks spare shepherds that each take many runs. execd finds either kind by the run's
name in the directory of sockets, which for a spare is a symbolic link.
"""

import asyncio
import contextlib
import logging
import os
import socket
from functools import partial
from typing import Any

import uvloop

from gridlite.cell import Cell
from gridlite.errors import ProtocolError
from gridlite.gdi.codec import parse
from gridlite.gdi.server import tls
from gridlite.gdi.server.connection import in_background
from gridlite.gdi.server.limits import Limits
from gridlite.gdi.server.listener import Listener, listen_unix
from gridlite.gdi.server.local_socket import LocalLink, connect_local
from gridlite.model.runs import DesiredState, RunKey, RunSpec
from gridlite.system.run_dir import LAST_REPORT, RunDirectory
from gridlite.system.subreaper import become_subreaper
from gridlite_shepherd import output_reader
from gridlite_shepherd.forking import fork
from gridlite_shepherd.keeper.connect import Keepers
from gridlite_shepherd.process.users import Users
from gridlite_shepherd.qrsh.server import QrshLimits
from gridlite_shepherd.run.run import RETRY_SECONDS, Host, Run
from gridlite_shepherd.setup import commands

log = logging.getLogger(__name__)

# For the last messages and connections to drain, and for the master to take a report.
LINGER_SECONDS = 0.1
MAX_RUNS = 1 << 16
# For how long a spare shepherd with no run waits for one.
SPARE_IDLE_SECONDS = 2


def needs_own_shepherd(run_spec: RunSpec) -> bool:
    is_tight = run_spec.pe and run_spec.pe.control_slaves
    return bool(is_tight or run_spec.peers or run_spec.spec.transport)


class Shepherd:
    def __init__(
        self,
        cell: Cell,
        listening: socket.socket,
        keepers: Keepers,
        users: Users,
        is_daemon: bool = True,
    ) -> None:
        self._cell = cell
        self._is_daemon = is_daemon
        self._has_used_tls = self._is_leaving = False
        limits = Limits()
        self._host = Host(cell, keepers, users, QrshLimits(limits), self._tell)
        # Each has its keeper's socket, and a parallel job has one for qrsh as well.
        self._run_limit = limits.of_descriptors("runs", 0.6 / 2, MAX_RUNS)
        self._turns = asyncio.Semaphore(self._run_limit.limit)
        self._runs: dict[RunKey, Run] = {}
        # The newest spare shepherd's socket, and how many more runs it may be given.
        self._spare, self._spare_room = "", 0
        self._passing_on = asyncio.Lock()
        self._links: set[LocalLink] = set()
        self._is_idle = asyncio.Event()
        self._is_idle.set()
        self._syncing: set[asyncio.Task[None]] = set()
        Listener(listening, self._on_connection, lambda: True)

    def take(self, key: RunKey) -> None:
        """Safe to repeat, whatever has become of the run."""
        if key in self._runs:
            self._tell("reported", key)
        elif not self._is_leaving:
            self._runs[key] = Run(self._host, RunDirectory(self._cell.runs_dir, key))
            self._is_idle.clear()
            in_background(self._see_through(key))

    def leave_execd(self) -> None:
        while self._links:
            self._links.pop().socket.close()

    async def finish(self) -> None:
        """Returns when there is no run left, and every report is safe."""
        await self._is_idle.wait()
        await asyncio.gather(*self._syncing)

    def _tell(self, kind: str, body: object) -> None:
        """An execd that misses it asks about all its runs when it connects again."""
        for link in self._links:
            if not (kind == "progress" and link.socket.is_behind):
                link.send(kind, body)

    def _on_connection(self, connection: socket.socket) -> None:
        self._links.add(LocalLink(connection, self._on_message, self._links.discard))

    def _on_message(self, _: LocalLink, kind: str, body: Any, passed: socket.socket | None) -> None:
        if kind == "start":
            self.take(RunKey(*body))
        elif kind == "control":
            desired = parse(DesiredState, body)
            if run := self._runs.get(desired.key):
                run.on_desired_state(desired)
        elif kind == "connection" and passed and (run := self._runs.get(RunKey(*body))):
            run.take_connection(passed)
        elif kind == "read" and passed:
            in_background(self._read_output(passed))
        elif passed:
            passed.close()

    async def _read_output(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):  # execd tells the user that it hung up
            await fork(partial(output_reader.main, self._cell), connection, self._host.users)

    async def _see_through(self, key: RunKey) -> None:
        while True:
            try:
                kind, body = await self._attempt(self._runs[key])
                break
            except OSError as error:
                log.warning("run %s has to wait: %s", key, error)
                await asyncio.sleep(RETRY_SECONDS)
        del self._runs[key]
        if not self._is_daemon:
            _remove_socket(self._cell, str(key))
        self._tell(kind, body)
        if not self._runs:
            self._is_idle.set()

    async def _attempt(self, run: Run) -> tuple[str, object]:
        """Returns what execd is to be told."""
        directory, key = run.directory, run.directory.key
        # In this order, as execd may be removing the directory, and takes "order" away first.
        names = directory.names()
        if LAST_REPORT in names:
            return "finished", key
        may_have_started = directory.may_have_started(names)
        run_spec = None
        with contextlib.suppress(ProtocolError):
            run_spec = parse(RunSpec, directory.read("order"))
        is_plain = not may_have_started and run_spec and not needs_own_shepherd(run_spec)
        if self._is_daemon and (self._turns.locked() or not is_plain):
            if link := connect_local(self._cell.shepherds_dir, directory.name):
                link.close()
                return "moved", key
            if LAST_REPORT in directory.names():  # its own shepherd has just left
                return "finished", key
            if run_spec and needs_own_shepherd(run_spec):
                await self._fork_shepherd(run_spec)
                return "moved", key
            if self._turns.locked():
                await self._pass_to_a_spare(key)
                return "moved", key
            _remove_socket(self._cell, str(key))
        if "control" in names:
            with contextlib.suppress(ProtocolError):
                run.on_desired_state(parse(DesiredState, directory.read("control")), False)
        async with self._turns:
            is_in_journal = await run.see_through(run_spec, may_have_started)
            # If execd dies with it, the next will ask again, and it can be read from the journal.
            if is_in_journal and any(not link.socket.is_behind for link in self._links):
                return "result", run.take_last_report()
            await run.write_last_report()
        self._syncing.add(syncing := in_background(_sync_unless_taken(directory)))
        syncing.add_done_callback(self._syncing.discard)
        return "finished", key

    async def _fork_shepherd(self, run_spec: RunSpec) -> None:
        await self._host.users.find(commands.users_needed(run_spec))  # once, for a whole array
        if run_spec.credential and not self._has_used_tls:
            # OpenSSL sets itself up at its first use, which each fork would otherwise repeat.
            self._has_used_tls = True
            tls.context(True, run_spec.credential, run_spec.credential)
        await self._fork(str(run_spec.key), run_spec.key)

    async def _pass_to_a_spare(self, key: RunKey) -> None:
        directory = self._cell.shepherds_dir
        async with self._passing_on:
            if self._spare_room and (link := connect_local(directory, self._spare)):
                link.close()
            else:
                await self._fork(name := f"spare.{os.urandom(4).hex()}", None)
                self._spare, self._spare_room = name, self._run_limit.limit
            self._spare_room -= 1
            _remove_socket(self._cell, str(key))
            os.symlink(self._spare, f"{directory}/{key}")

    async def _fork(self, name: str, only_run: RunKey | None) -> None:
        cell, host = self._cell, self._host

        async def serve(listening: socket.socket) -> None:
            keepers, users = host.keepers.for_a_fork(), Users(host.users)
            shepherd = Shepherd(cell, listening, keepers, users, is_daemon=False)
            if only_run:
                shepherd.take(only_run)
            else:
                await shepherd._serve_as_spare()
                _remove_socket(cell, name)
            await shepherd.finish()

        def be_a_shepherd(listening: socket.socket) -> None:
            become_subreaper()
            uvloop.new_event_loop().run_until_complete(serve(listening))

        os.makedirs(cell.shepherds_dir, 0o700, exist_ok=True)
        with listen_unix(cell.shepherds_dir, name) as listening:
            await fork(be_a_shepherd, listening, host.users)

    async def _serve_as_spare(self) -> None:
        """A run that comes too late goes back to the daemon, when our connection closes."""
        while True:
            await self._is_idle.wait()
            await asyncio.sleep(SPARE_IDLE_SECONDS)
            if self._is_idle.is_set():
                self._is_leaving = True
                return


def _remove_socket(cell: Cell, name: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{cell.shepherds_dir}/{name}")


async def _sync_unless_taken(directory: RunDirectory) -> None:
    await asyncio.sleep(LINGER_SECONDS)
    if directory.names():
        await asyncio.to_thread(directory.flush_reports)
