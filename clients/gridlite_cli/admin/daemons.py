"""Starts and stops the daemons on this machine."""

import contextlib
import fcntl
import os
import pwd
import select
import signal
import subprocess
from collections.abc import Iterator

from gridlite import daemon
from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite_cli.admin import layout, services
from gridlite_cli.session import Session

START_SECONDS = 300
STOP_SECONDS = 20

Starting = tuple[Cell, str, subprocess.Popen[bytes]]


@contextlib.contextmanager
def one_at_a_time(folder: str) -> Iterator[None]:
    """Two `gridlite up` at once must not both make the cluster."""
    with open(f"{folder}/.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def mark_as_new(cell: Cell) -> None:
    """The master makes a spool only while this note stands. It names the first manager."""
    layout.make_master_folders(cell)
    try:
        manager = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        manager = str(os.getuid())
    layout.write_master_note(cell, "new", manager)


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
    from gridlite.certificates import new_key

    key, public_key = new_key()
    request = {"host": host.host, "public_key": public_key, "slots": slots}
    layout.save_membership(host, "127.0.0.1", key, Session(head).ask("enrol", request))


def stop(cells: list[Cell], name: str) -> None:
    """The shepherds' parent counts as stopped at once, though it stays while jobs run under it."""
    handles = []
    for cell in cells:
        if services.are_used(cell):
            services.stop(name)
        elif pid := daemon.running_pid(cell, name):
            with contextlib.suppress(ProcessLookupError):
                handle = os.pidfd_open(pid)
                signal.pidfd_send_signal(handle, signal.SIGTERM)
                handles.append((cell, handle))
    for cell, handle in handles:
        for _ in range(STOP_SECONDS * 10):
            has_exited = select.select([handle], [], [], 0.1)[0]
            if has_exited or (daemon.running_pid(cell, name) is None and runs_on(cell)):
                break
        else:
            signal.pidfd_send_signal(handle, signal.SIGKILL)
            select.select([handle], [], [], STOP_SECONDS)
        os.close(handle)


def runs_on(cell: Cell) -> list[str]:
    """The runs on that host whose ends the master has not taken, by their folders' names."""
    with contextlib.suppress(FileNotFoundError):
        return [entry.name for entry in os.scandir(cell.runs_dir) if entry.is_dir()]
    return []


def cores() -> int:
    return len(os.sched_getaffinity(0))
