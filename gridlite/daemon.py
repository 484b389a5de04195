"""What every daemon does to start, and how others find and start one."""

import asyncio
import fcntl
import logging
import logging.handlers
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.launchers import write_launcher
from gridlite.text import printable

LOG_BYTES = 16 << 20
LOG_FILES = 4
READY = "ready"
# As the daemon was given them, before it raised its own.
_INHERITED_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)
_claims: list[int] = []

PROGRAMS = {
    "master": "gridlite_master.main",
    "execd": "gridlite_execd.main",
    "shepherd": "gridlite_shepherd.parent",
}


def folder_of(cell: Cell, daemon: str) -> str:
    return cell.master_dir if daemon == "master" else cell.execd_dir


def log_path(cell: Cell, daemon: str) -> str:
    return f"{folder_of(cell, daemon)}/{daemon}.log"


def _pid_path(cell: Cell, daemon: str) -> str:
    return f"{folder_of(cell, daemon)}/{daemon}.pid"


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


def spawn(
    cell: Cell,
    daemon: str,
    *arguments: str,
    variables: Mapping[str, str] | None = None,
    watched: bool = True,
) -> "subprocess.Popen[bytes]":
    """Starts a daemon in the background. It writes READY, or why it failed, and closes stdout."""
    launcher = f"{folder_of(cell, daemon)}/gridlite-{daemon}"
    write_launcher(launcher, PROGRAMS[daemon], "main()")
    kept = ("PATH", "LANG", "TZ", "LD_LIBRARY_PATH", "GRIDLITE_HOST")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    return subprocess.Popen(
        [launcher, "--detach", *arguments],
        env=environment | cell.variables() | dict(variables or {}),
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if watched else subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_NOFILE, _INHERITED_LIMITS),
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
        handler = logging.handlers.RotatingFileHandler(
            log_path(cell, daemon), "a", LOG_BYTES, LOG_FILES - 1, "utf-8", errors="replace"
        )
        handler.setFormatter(_LineFormatter("%(asctime)s %(levelname)s [%(process)d] %(message)s"))
        logging.basicConfig(level=logging.INFO, handlers=[handler])
        serve(cell)
    except Refusal as refusal:
        sys.exit(f"{refusal.message}\n{refusal.hint}".strip())
    except OSError as error:
        sys.exit(f"gridlite-{daemon} cannot run: {error}")
    except Exception:
        logging.exception("stopped by an internal error")
        raise


class _LineFormatter(logging.Formatter):
    """A job's name or path cannot forge a line of the log."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def _claim(cell: Cell, daemon: str) -> None:
    # Left open. A lock of this kind is not inherited, so it ends with this very process.
    descriptor = os.open(_pid_path(cell, daemon), os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise Refusal(f"gridlite-{daemon} is already running on {cell.host}") from None
    _claims.append(descriptor)
    os.ftruncate(descriptor, 0)
    os.write(descriptor, b"%d\n" % os.getpid())


def give_up_claim() -> None:
    """Lets another daemon of this kind start, while this process finishes what it has."""
    os.close(_claims.pop())


def use_all_descriptors() -> None:
    hard = _INHERITED_LIMITS[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def announce_ready() -> None:
    if "--detach" not in sys.argv:
        return
    try:
        os.write(1, READY.encode())
    except BrokenPipeError:
        logging.debug("nobody waited for the start")
    with open(os.devnull, "wb") as nowhere:
        for number in 1, 2:
            os.dup2(nowhere.fileno(), number)


def on_stop_signal(stop: Callable[[], None]) -> None:
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stop)
