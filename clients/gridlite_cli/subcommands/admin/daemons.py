"""Starts and stops the daemons on this machine."""

import contextlib
import fcntl
import glob
import os
import select
import subprocess
import time
from collections.abc import Iterator

import psutil

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.messages.admin import ENROL, Enrol
from gridlite.system import daemon
from gridlite.system.own_user import own_name
from gridlite_api.session import Session
from gridlite_cli.subcommands.admin import layout, services

START_SECONDS = 300
STOP_SECONDS = 20
RECOGNITION_SECONDS = 5
POLL_SECONDS = 0.01

Starting = tuple[Cell, str, subprocess.Popen[bytes]]


@contextlib.contextmanager
def one_at_a_time(directory: str) -> Iterator[None]:
    """Two `gridlite up` at once must not both make the cluster."""
    with open(f"{directory}/.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def mark_as_new(cell: Cell) -> None:
    """The master makes a spool only while this note stands. It names the first manager."""
    layout.make_master_directories(cell)
    layout.write_master_note(cell, "new", own_name())


def start(cell: Cell, name: str) -> list[Starting]:
    if services.are_used(cell):
        services.start(cell, name)
    elif daemon.running_pid(cell, name) is None:
        return [(cell, name, daemon.spawn(cell, name))]
    return []


def await_started(starting: list[Starting]) -> None:
    for cell, name, process in starting:
        assert process.stdout
        log = daemon.log_path(cell, name)
        if not select.select([process.stdout], [], [], START_SECONDS)[0]:
            raise Refusal(f"gridlite-{name} is not ready after {START_SECONDS} s", f"see {log}")
        with process.stdout:
            said = process.stdout.read().decode(errors="replace")
        if not said.endswith(daemon.READY):
            raise Refusal(f"gridlite-{name} did not start on {cell.host}", said or f"see {log}")


def enrol_locally(head: Cell, host: Cell, slots: int | None) -> None:
    """For a host on the master's own machine, which needs no token."""
    from gridlite.system.certificates import new_key

    key, public_key = new_key()
    request = Enrol(host=host.host, public_key=public_key, slots=slots)
    layout.save_membership(host, "127.0.0.1", key, Session(head).call(ENROL, request))


def stop(cells: list[Cell], name: str) -> None:
    """The shepherd counts as stopped at once, though it stays until its jobs have ended."""
    stopping = []
    for cell in cells:
        if services.are_used(cell):
            services.stop(name)
        elif process := process_of(cell, name):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
                stopping.append((cell, process))
    for cell, process in stopping:
        with contextlib.suppress(psutil.NoSuchProcess):
            if not _await_stopped(cell, name, process):
                process.kill()
                _await_stopped(cell, name, process)


def process_of(cell: Cell, name: str) -> psutil.Process | None:
    """psutil knows a process by its start time too, so it signals none that reuses the pid."""
    # One that is just starting or ending holds the lock, but cannot be recognised for a moment.
    deadline = time.monotonic() + RECOGNITION_SECONDS
    while (pid := daemon.running_pid(cell, name)) is not None:
        with contextlib.suppress(psutil.Error):
            if pid and _is_daemon_of(cell, process := psutil.Process(pid)):
                return process
        if time.monotonic() > deadline:
            raise Refusal(
                f"gridlite-{name} of {cell.host} runs on another machine, or in another container",
                "give this command there",
            )
        time.sleep(POLL_SECONDS)
    return None


def _is_daemon_of(cell: Cell, process: psutil.Process) -> bool:
    """On a shared file system, the pid may be another machine's, and mean a stranger here."""
    paths = (os.path.realpath(word) for word in process.cmdline() if os.path.isabs(word))
    return os.path.realpath(cell.host_dir) in map(os.path.dirname, paths)


def _await_stopped(cell: Cell, name: str, process: psutil.Process) -> bool:
    deadline = time.monotonic() + STOP_SECONDS
    while time.monotonic() < deadline:
        has_exited = not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        # The lock outlasts the main thread, for as long as another thread is in the kernel.
        if daemon.running_pid(cell, name) != process.pid and (has_exited or runs_on(cell)):
            return True
        time.sleep(POLL_SECONDS)
    return False


def runs_on(cell: Cell) -> list[str]:
    """The runs on that host whose ends the master has not taken, by their directories' names."""
    # On NFS, a directory outlasts its run while a file that was in it is still open.
    return [os.path.dirname(path) for path in glob.glob("*/order", root_dir=cell.runs_dir)]


def cores() -> int:
    return len(os.sched_getaffinity(0))
