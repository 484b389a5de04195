"""Starts and stops the shepherd daemon."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import uvloop

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi import codec
from gridlite.gdi.messages.execd import ReadOutput
from gridlite.gdi.messages.qrsh import Input, LimitExceeded, PeTaskRequest, Signal, Terminal
from gridlite.gdi.server.listener import listen_unix
from gridlite.gdi.server.local_socket import connect_local
from gridlite.model.runs import DesiredState, Report, RunSpec, UsageSample
from gridlite.system import daemon, systemd
from gridlite.system.rlimits import lift_hard_limits
from gridlite.system.run_dir import DAEMON_SOCKET, claims_dir, runs_with_keepers
from gridlite.system.subreaper import become_subreaper
from gridlite_shepherd.keeper.connect import Keepers
from gridlite_shepherd.process.users import Users
from gridlite_shepherd.run.state import RunState
from gridlite_shepherd.shepherd import Shepherd

log = logging.getLogger(__name__)

# For reading /proc and syncing. A run uses one at a time, so only this many stuck runs use them up.
THREADS = 32
RETIRED_SOCKET = "retired"
TAKE_OVER_SECONDS = 20
# Higher than Python's own, as the collector would otherwise run after every few short jobs.
GC_THRESHOLD = 10_000


def main() -> None:
    daemon.run("shepherd", _run)


def _run(cell: Cell) -> None:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            os.set_inheritable(descriptor, descriptor <= 2)  # or it would reach the jobs
    codec.prepare(
        *(RunSpec, RunState, DesiredState, Report, UsageSample, ReadOutput),
        *(PeTaskRequest, Terminal, Input, Signal, LimitExceeded),
    )
    "".encode("idna")  # loads the codec once, for all the forked shepherds
    daemon.use_all_descriptors()
    lift_hard_limits()
    become_subreaper()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps the keepers
    keepers = Keepers(cell)
    for directory in cell.shepherds_dir, claims_dir(cell.runs_dir):
        os.makedirs(directory, 0o700, exist_ok=True)
    _end_predecessor(cell)
    uvloop.run(_serve(cell, keepers))


async def _serve(cell: Cell, keepers: Keepers) -> None:
    stopping = daemon.stop_event()
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    listening = listen_unix(cell.shepherds_dir, DAEMON_SOCKET)
    shepherd = Shepherd(cell, listening, keepers, Users())
    daemon.announce_ready()
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    for key in runs_with_keepers(cell.runs_dir):
        shepherd.take(key)
    # The host may have been stopped while we started, too early for us to be told.
    if systemd.is_in_charge() or daemon.running_pid(cell, "execd") is not None:
        await stopping.wait()
    if not systemd.is_in_charge():
        # Nothing will start another, so it sees its runs out, unless a successor comes first.
        shepherd.leave_execd()
        with contextlib.suppress(FileNotFoundError):
            os.rename(*(f"{cell.shepherds_dir}/{name}" for name in (DAEMON_SOCKET, RETIRED_SOCKET)))
        daemon.give_up_claim()
        await shepherd.finish()
    # Not waiting for threads, which a directory server or a stuck process may be holding up.
    os._exit(0)


def _end_predecessor(cell: Cell) -> None:
    """One that was stopped may still be seeing its runs out. To kill it harms none of them."""
    deadline = time.monotonic() + TAKE_OVER_SECONDS
    while connection := connect_local(cell.shepherds_dir, RETIRED_SOCKET):
        with connection:
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        # The pid is 0 if it is in another container.
        if not (pid := struct.unpack("iII", peer)[0]) or time.monotonic() > deadline:
            raise Refusal(f"the last gridlite-shepherd of {cell.host} cannot be stopped")
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
