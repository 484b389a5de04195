"""One run, from its directory to its last report: started, resumed, or given up as lost."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
import time
from collections.abc import Callable
from typing import NamedTuple

from gridlite.cell import Cell, job_socket
from gridlite.errors import ProtocolError, Refusal
from gridlite.gdi.frames import pack
from gridlite.model.runs import DesiredState, Disposition, Failure, Report, RunResult, RunSpec
from gridlite.system import systemd
from gridlite.system.gpu_list import read_gpus
from gridlite.system.run_dir import RunDirectory
from gridlite_shepherd.keeper import connect
from gridlite_shepherd.keeper.client import Keeper
from gridlite_shepherd.process import proc_tree
from gridlite_shepherd.process.cgroup import Cgroup
from gridlite_shepherd.process.exit import KILLED
from gridlite_shepherd.process.users import Users, checked_owner
from gridlite_shepherd.qrsh.server import QrshLimits
from gridlite_shepherd.run.reporter import Reporter
from gridlite_shepherd.run.state import RunState
from gridlite_shepherd.run.supervisor import Supervisor
from gridlite_shepherd.setup import commands, devices, hooks
from gridlite_shepherd.setup.environment import JobEnvironment
from gridlite_shepherd.setup.tmpdir import is_gone, make_tmpdir, remove_tmpdir

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
MAX_EARLY_CONNECTIONS = 64
_KILL_PASSES = 100
_KILL_INTERVAL_SECONDS = 0.01
# These may pass, so they do not close the queue for good. ESRCH is a keeper that died.
_PASSING_ERRORS = errno.ENOSPC, errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ESRCH


class Host(NamedTuple):
    """What the runs of one shepherd share."""

    cell: Cell
    keepers: connect.Keepers
    users: Users
    qrsh_limits: QrshLimits
    tell_execd: Callable[[str, object], None]


class Run:
    def __init__(self, host: Host, directory: RunDirectory) -> None:
        self.directory = directory
        self._host = host
        self._reporter = Reporter(directory, host.tell_execd)
        self._state = RunState(result=RunResult(has_begun=False))
        self._supervisor: Supervisor | None = None
        self._desired: DesiredState | None = None
        self._release: Callable[[], None] = lambda: None
        self._early_connections: list[socket.socket] = []

    def on_desired_state(self, desired: DesiredState, is_latest: bool = True) -> None:
        if is_latest or not self._desired:
            self._desired = desired
            if self._supervisor:
                self._supervisor.on_desired_state(desired)

    def take_connection(self, connection: socket.socket) -> None:
        if self._supervisor and self._supervisor.tasks:
            self._supervisor.tasks.take_remote(connection)
        elif not self._supervisor and len(self._early_connections) < MAX_EARLY_CONNECTIONS:
            self._early_connections.append(connection)
        else:
            connection.close()

    async def see_through(self, run_spec: RunSpec | None, may_have_started: bool) -> bool:
        """Returns when only the run's keeper is left, and tells if the journal has the result.

        `run_spec` is None if it is damaged.
        """
        keeper = await self._get_keeper(run_spec is not None and not may_have_started)
        try:
            why_lost = await self._carry_out(run_spec, keeper)
            if keeper.refusal == errno.EADDRINUSE:  # a dying shepherd's keeper got there first
                self._state = RunState(result=RunResult(has_begun=False))
                why_lost = await self._carry_out(run_spec, keeper := await self._get_keeper(False))
        except Exception:
            log.exception("run %s: its supervision failed", self.directory.key)
            why_lost = f"its shepherd on host {self._host.cell.host} failed"
        if why_lost:
            self._give_up(why_lost)
        await self._clean_up(keeper, is_lost=bool(why_lost))
        self._release = keeper.release
        if why_lost or keeper.is_lost or keeper.has_journal_failed:
            return False
        is_plain = self._supervisor is not None and not self._supervisor.tasks
        return is_plain and os.access(self.directory.journal, os.F_OK)

    def take_last_report(self) -> Report:
        """Only if the journal has it, as the keeper then forgets it."""
        self._release()
        return self._reporter.last_report(self._state.result)

    async def write_last_report(self) -> None:
        """On a full disk that takes a while, in which only the keeper outlasts this shepherd."""
        await self._reporter.finish(self._state.result)
        self._release()

    async def _get_keeper(self, is_new: bool) -> Keeper:
        if is_new:
            return self._host.keepers.start(self.directory)
        while True:
            try:
                return await connect.attach(self.directory) or connect.from_journal(self.directory)
            except OSError as error:
                log.warning("run %s: cannot reach its keeper yet: %s", self.directory.key, error)
                await asyncio.sleep(RETRY_SECONDS)

    async def _carry_out(self, run_spec: RunSpec | None, keeper: Keeper) -> str:
        """Completes the state's result, or else says why the run is lost."""
        host = self._host.cell.host
        if keeper.note:
            try:
                self._state = RunState.from_note(keeper.note)
            except ProtocolError:
                run_spec = None
        state = self._state
        if state.is_over:
            return ""
        if run_spec is None:
            return f"its directory on host {host} was damaged"
        if state.has_streams or (keeper.is_lost and not (state.begun or keeper.refusal)):
            return self._why_lost("keeper" if keeper.is_lost and keeper.note else "shepherd")
        try:
            env = await self._prepare(run_spec, keeper)
            limits = self._host.qrsh_limits
            self._supervisor = Supervisor(env, keeper, state, self._reporter, limits)
        except (Refusal, OSError) as error:
            if state.begun:
                return f"it could not be resumed on host {host}: {error}"
            self._fail_to_prepare(error, keeper.refusal)
            return ""
        if self._desired:
            self._supervisor.on_desired_state(self._desired)
        while self._early_connections:
            self.take_connection(self._early_connections.pop(0))
        if not await self._supervisor.run():
            return self._why_lost("keeper")
        if state.cgroup and state.result.failed == Failure.SIGNALLED and not systemd.jobs_cgroup():
            return f"host {host} was shut down"
        return ""

    async def _prepare(self, run_spec: RunSpec, keeper: Keeper) -> JobEnvironment:
        state, cell = self._state, self._host.cell
        if is_new := not state.begun:
            state.users = await self._host.users.find(commands.users_needed(run_spec))
            name, min_uid = run_spec.owner, run_spec.exec_settings.min_uid
            owner = checked_owner(state.users.get(name), name, min_uid, run_spec.host)
            state.tmpdir = keeper.directory or await make_tmpdir(cell, run_spec, owner, keeper)
            state.has_streams = bool(run_spec.peers or run_spec.spec.transport)
            state.cgroup = Cgroup.path_for(run_spec.key)
            gpus = read_gpus(cell) if run_spec.host_gpus or cell.private else []
            is_confined = False
            if state.cgroup:
                await asyncio.to_thread(Cgroup(state.cgroup).create, run_spec)
            if state.cgroup and (gpus or run_spec.denied_files):
                is_confined = await asyncio.to_thread(devices.confine, run_spec, state.cgroup, gpus)
            state.visible_gpus = devices.visible_devices(run_spec, gpus, is_confined, cell.private)
        keeper.cgroup = state.cgroup
        env = JobEnvironment(
            cell, run_spec, self.directory, state.users, state.tmpdir, state.visible_gpus
        )
        if is_new:
            env.write_files()
            hooks.write_files(env)
        return env

    def _fail_to_prepare(self, error: Refusal | OSError, keepers_error: int) -> None:
        disposition: Disposition = "job_error"
        if isinstance(error, Refusal):
            reason = error.message
        else:
            place, cause = error.filename or self.directory.path, error.strerror
            if error.errno == errno.ESRCH:
                place = self.directory.path
                cause = os.strerror(keepers_error) if keepers_error else "its keeper died"
            reason = f"cannot prepare the job on {self._host.cell.host}: {place}: {cause}"
            may_pass = (keepers_error or error.errno) in _PASSING_ERRORS
            if keepers_error == errno.ENOENT:  # a cleaner has been at our directories
                with contextlib.suppress(OSError):
                    os.makedirs(self.directory.claims_dir, 0o700, exist_ok=True)
                    may_pass = True
            disposition = "requeue" if may_pass else "queue_error"
        now = time.time()
        self._state.is_over = True
        self._state.result = RunResult(
            started_at=now,
            ended_at=now,
            failed=Failure.BEFORE_JOB.value,
            reason=reason,
            disposition=disposition,
            has_begun=isinstance(error, Refusal),
        )

    def _why_lost(self, who_died: str) -> str:
        with contextlib.suppress(ProtocolError, OSError):
            if why := self.directory.read("lost"):
                return str(why)
        return f"its {who_died} on host {self._host.cell.host} died"

    def _give_up(self, why: str) -> None:
        log.warning("run %s is lost: %s", self.directory.key, why)
        now, known = time.time(), self._state.result
        self._state.is_over = True
        self._state.result = RunResult(
            started_at=known.started_at or now,
            ended_at=now,
            exit_status=KILLED.status,
            signal=int(KILLED.signal),
            failed=Failure.LOST.value,
            reason=why,
            disposition="lost",
            usage=known.usage,
        )

    async def _clean_up(self, keeper: Keeper, is_lost: bool) -> None:
        state, key = self._state, self.directory.key
        while self._early_connections:
            self._early_connections.pop().close()
        if is_lost or not self._supervisor:
            keeper.keep_note(pack(state))
            await keeper.kill_all()
            with contextlib.suppress(OSError):
                os.unlink(f"{self._host.cell.sockets_dir}/{job_socket(key.job, key.task)}")
        if cgroup := state.cgroup or (is_lost and Cgroup.path_for(key)):
            await Cgroup(cgroup).remove()
        if keeper.is_lost and not keeper.refusal:
            await self._kill_strays()
        removal = self._supervisor and self._supervisor.tmpdir_removal
        if removal and is_gone(await removal):
            return
        if tmpdir := state.tmpdir or keeper.directory or self.directory.first_release_tmpdir():
            owner = next(iter(state.users.values()), None) if state.tmpdir else None
            helper = self._host.keepers.start(None) if keeper.is_lost else keeper
            await remove_tmpdir(tmpdir, owner, helper)
            if helper is not keeper:
                helper.release()

    async def _kill_strays(self) -> None:
        for _ in range(_KILL_PASSES):
            # Also before the first pass: a keeper's socket closes before its children are adopted.
            await asyncio.sleep(_KILL_INTERVAL_SECONDS)
            marker = "SGE_JOB_SPOOL_DIR", self.directory.path
            if not await asyncio.to_thread(proc_tree.kill_strays, *marker):
                return
