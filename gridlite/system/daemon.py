"""What every daemon does to start, and how others find and start one."""

import asyncio
import fcntl
import logging
import logging.handlers
import os
import resource
import signal
import struct
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.system import systemd
from gridlite.system.interpreter import python_command
from gridlite.system.launchers import write_launcher
from gridlite.system.pinned_source import pin_source
from gridlite.text import printable

LOG_BYTES = 16 << 20
LOG_FILES = 4
READY = "ready"
# As the daemon was given them, before it raised its own.
_INHERITED_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)
_claims: list[int] = []
# Names the locked pid file's descriptor, across `start_over`.
_CLAIM_VARIABLE = "GRIDLITE_CLAIM"
# From Linux 3.15. Pythons that were built for an older C library lack the name.
_F_OFD_SETLK = 37
_WHOLE_FILE = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)

PROGRAMS = {
    "master": "gridlite_master.main",
    "execd": "gridlite_execd.main",
    "shepherd": "gridlite_shepherd.main",
    "maintenance": "gridlite_master.tools.maintenance",
    "scaler": "gridlite_autoscale.main",
    "web": "gridlite_web.main",
}


def directory_of(cell: Cell, daemon: str) -> str:
    if daemon == "scaler":
        return cell.scaler_dir
    return cell.execd_dir if daemon in ("execd", "shepherd") else cell.master_dir


def log_path(cell: Cell, daemon: str) -> str:
    return f"{directory_of(cell, daemon)}/{daemon}.log"


def _pid_path(cell: Cell, daemon: str) -> str:
    return f"{directory_of(cell, daemon)}/{daemon}.pid"


def running_pid(cell: Cell, daemon: str) -> int | None:
    """The pid file is locked for as long as its daemon lives, so a stale one misleads nobody."""
    try:
        with open(_pid_path(cell, daemon), "rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except (BlockingIOError, PermissionError):
                return int(file.read() or 0)
    except FileNotFoundError:
        pass
    return None


def launcher_path(cell: Cell, daemon: str) -> str:
    """Beside the daemons' directories, as the master's own user must not be able to change it."""
    return f"{cell.host_dir}/gridlite-{daemon}"


def command_for(cell: Cell, daemon: str) -> list[str]:
    """Writes the launcher. Python is given it to read, as SELinux or noexec may bar running it."""
    write_launcher(launcher := launcher_path(cell, daemon), PROGRAMS[daemon], "main()")
    return [*python_command(), launcher]


def launch_options(cell: Cell, daemon: str) -> dict[str, Any]:
    """For `subprocess`: a clean environment, and the rights of whoever owns the daemon's files."""
    kept = ("PATH", "LANG", "TZ", "LD_LIBRARY_PATH", "GRIDLITE_HOST")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    environment |= cell.variables() | ({"GRIDLITE_HOST": cell.host} if cell.private else {})
    options: dict[str, Any] = {"env": environment, "cwd": "/"}
    if (directory := os.stat(directory_of(cell, daemon))).st_uid and not os.getuid():
        options |= {"user": directory.st_uid, "group": directory.st_gid, "extra_groups": []}
    return options


def spawn(cell: Cell, daemon: str, watched: bool = True) -> "subprocess.Popen[bytes]":
    """Starts a daemon in the background. It writes READY, or why it failed, and closes stdout."""
    return subprocess.Popen(
        [*command_for(cell, daemon), "--detach"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if watched else subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_NOFILE, _INHERITED_LIMITS),
        **launch_options(cell, daemon),
    )


def run(daemon: str, serve: Callable[[Cell], None]) -> None:
    """Runs `serve` as the only such daemon of this host, with its log open."""
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.SIGTERM, signal.SIGCHLD:
        signal.signal(number, signal.SIG_DFL)
    try:
        cell = Cell.find()
        _claim(cell, daemon)
        logging.basicConfig(level=logging.INFO, handlers=[_log_handler(cell, daemon)])
        pin_source(("gridlite", PROGRAMS[daemon].partition(".")[0]))
        serve(cell)
    except Refusal as refusal:
        sys.exit(f"{refusal.message}\n{refusal.hint}".strip())
    except OSError as error:
        sys.exit(f"gridlite-{daemon} cannot run: {error}")
    except Exception:
        logging.exception("stopped by an internal error")
        raise


def _log_handler(cell: Cell, daemon: str) -> logging.Handler:
    handler: logging.Handler
    if systemd.is_in_charge():
        handler = logging.StreamHandler()
        handler.setFormatter(_LineFormatter("<%(syslog_level)d>%(message)s"))
    else:
        handler = logging.handlers.RotatingFileHandler(
            log_path(cell, daemon), "a", LOG_BYTES, LOG_FILES - 1, "utf-8", errors="replace"
        )
        handler.setFormatter(_LineFormatter("%(asctime)s %(levelname)s [%(process)d] %(message)s"))
    return handler


class _LineFormatter(logging.Formatter):
    """A job's name or path cannot forge a line of the log."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        record.syslog_level = {logging.INFO: 6, logging.WARNING: 4}.get(record.levelno, 3)
        return printable(super().formatMessage(record))


def _claim(cell: Cell, daemon: str) -> None:
    if kept := os.environ.pop(_CLAIM_VARIABLE, ""):
        os.set_inheritable(int(kept), False)
        _claims.append(int(kept))
        return
    descriptor = os.open(_pid_path(cell, daemon), os.O_RDWR | os.O_CREAT, 0o644)
    try:
        if daemon == "master":
            # Held by the open file. Before Linux 5.11, an exec with threads loses a process's lock.
            fcntl.fcntl(descriptor, _F_OFD_SETLK, _WHOLE_FILE)
        else:
            # Held by this very process, and not by the shepherds that are forked from it.
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise Refusal(f"gridlite-{daemon} is already running on {cell.host}") from None
    _claims.append(descriptor)
    # Written over the old one, which needs no new block on a full disk.
    os.write(descriptor, b"%-10d\n" % os.getpid())


def start_over() -> NoReturn:
    """Runs the master anew in this process. It keeps its claim, so it never seems to be down."""
    os.set_inheritable(_claims[-1], True)
    command = [*python_command(), *sys.argv]
    os.execve(command[0], command, os.environ | {_CLAIM_VARIABLE: str(_claims[-1])})


def give_up_claim() -> None:
    """Lets another daemon of this kind start, while this process finishes what it has."""
    os.close(_claims.pop())


def use_all_descriptors() -> None:
    hard = _INHERITED_LIMITS[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def announce_ready() -> None:
    systemd.notify("READY=1")
    if "--detach" not in sys.argv:
        return
    try:
        os.write(1, READY.encode())
    except BrokenPipeError:
        logging.debug("nobody waited for the start")
    with open(os.devnull, "wb") as nowhere:
        for number in 1, 2:
            os.dup2(nowhere.fileno(), number)


def stop_event() -> asyncio.Event:
    """Set by SIGTERM and SIGINT. From now on, systemd's watchdog hears that the loop is turning."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        loop.add_signal_handler(number, stopping.set)

    def feed_watchdog() -> None:
        if interval := systemd.watchdog_interval():
            systemd.notify("WATCHDOG=1")
            loop.call_later(interval, feed_watchdog)

    feed_watchdog()
    return stopping
