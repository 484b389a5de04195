"""`gridlite scale host`: is one host of a pool, from joining until it leaves nothing behind.

The command itself only waits. Its child does the work in a session of its own, and cleans up when
the command ends in any way, even by SIGKILL.
"""

import contextlib
import os
import pwd
import select
import shutil
import signal
import sys
import tempfile
import time
from argparse import Namespace

import psutil

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.messages.admin import Enrol, Enrolled
from gridlite.system import daemon
from gridlite.system.certificates import new_key
from gridlite.system.files import read_bytes
from gridlite.system.gpu_list import GpuShare
from gridlite.system.own_user import own_name
from gridlite.system.pool_files import Ticket
from gridlite.system.subreaper import become_subreaper
from gridlite_cli.common.output import out
from gridlite_cli.subcommands.admin import daemons, layout, networking
from gridlite_cli.subcommands.scale.slurm_options import own_allocation

JOIN_SECONDS = 90
MAX_RESTARTS = 5
# For jobs to save themselves, when the host is taken away.
GRACE_SECONDS = 5
_ENDING = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
_CELL_VARIABLES = "SGE_ROOT", "SGE_QMASTER_PORT", "SGE_EXECD_PORT", "GRIDLITE_HOST"


def serve(options: Namespace) -> int:
    try:
        text = read_bytes(options.ticket) if options.ticket else sys.stdin.buffer.readline(1 << 16)
    except OSError as error:
        raise Refusal(f"cannot read {options.ticket}: {error.strerror}") from None
    ticket, (alive, keeping_alive) = Ticket.decode(text), os.pipe()
    if child := os.fork():
        for number in _ENDING:
            signal.signal(number, lambda *_: os.write(keeping_alive, b"."))
        return min(abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])), 125)
    os.close(keeping_alive)
    os.setsid()
    for number in _ENDING:
        signal.signal(number, lambda *_: None)
    become_subreaper()
    return _live(ticket, alive)


def _live(ticket: Ticket, alive: int) -> int:
    """`alive` becomes readable when it is time to go."""
    os.umask(0o022)
    for name in _CELL_VARIABLES:
        os.environ.pop(name, None)
    directory = tempfile.mkdtemp(prefix=f"gridlite-{ticket.host}-", dir=_scratch())
    try:
        if not os.getuid():  # it runs jobs as their owners
            os.chmod(directory, 0o755)
        cell = _join(ticket, directory, alive)
        if sys.stdout.isatty():  # a log's last lines are shown as the cause of the host's end
            out(f"{ticket.host} has joined {cell.master_host}")
        out(f"{ticket.host} leaves: {_run_execd(cell, alive)}")
    finally:
        _end_all_processes()
        shutil.rmtree(directory, ignore_errors=True)
    return 0


def _scratch() -> str:
    """Jobs run the commands that are written there, so it must not be mounted noexec."""
    places = os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/var/lib", os.path.expanduser("~")
    for place in places:
        if os.access(place, os.W_OK | os.X_OK) and not os.statvfs(place).f_flag & os.ST_NOEXEC:
            return place
    raise Refusal("there is no directory to write programs in", "set TMPDIR")


def _join(ticket: Ticket, root: str, alive: int) -> Cell:
    slots, memory, seconds_left = ticket.slots, ticket.memory, ticket.lifetime
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    if ticket.provider == "slurm":
        cpus, allocated, left, gpus = own_allocation()
        slots, memory, seconds_left = cpus or slots, allocated or memory, left or seconds_left
    (key, public_key), (pin, _, secret) = new_key(), ticket.token.partition(".")
    request = Enrol(host=ticket.host, public_key=public_key, slots=slots, secret=secret)
    request.seconds_left = seconds_left
    address = _find_master(ticket, pin, alive)
    enrolment = networking.enrol((address, ticket.port), pin, request)
    _check_owner(enrolment)
    os.mkdir(tmpdir := f"{root}/tmp")
    os.chmod(tmpdir, 0o1777)
    own = {"processors": slots, "memory": memory, "tmpdir": tmpdir}
    own |= {"leave_after": ticket.leave_after, "leave_idle_after": ticket.leave_idle_after}
    settings = networking.settings_of_only_host(enrolment, root, ticket.host)
    layout.write_bootstrap(root, settings | {name: str(value) for name, value in own.items()})
    layout.write_common_files(cell := Cell(root))
    layout.save_membership(cell, address, key, enrolment)
    GpuShare(gpus).write(cell)
    return cell


def _find_master(ticket: Ticket, pin: str, alive: int) -> str:
    """A new machine's network may take a while to come up."""
    deadline, errors = time.monotonic() + JOIN_SECONDS, {}
    while True:
        for address in ticket.addresses:
            try:
                networking.authority_at((address, ticket.port), pin, seconds=5)
                return address
            except (OSError, Refusal) as error:
                errors[address] = getattr(error, "strerror", None) or error
        if select.select([alive], [], [], 2)[0] or time.monotonic() > deadline:
            tried = ", ".join(f"{address} ({error})" for address, error in errors.items())
            raise Refusal(f"cannot reach the master on port {ticket.port}: {tried}")


def _check_owner(enrolment: Enrolled) -> None:
    if not (owner := enrolment.owner):
        if os.getuid():
            raise Refusal("a host of a cluster for many users must run as root")
        return
    with contextlib.suppress(KeyError):
        if owner == own_name() or (not os.getuid() and pwd.getpwnam(owner)):
            return
    raise Refusal(
        f"the cluster is {owner}'s, and this runs as {own_name()}, who cannot act as them"
    )


def _run_execd(cell: Cell, alive: int) -> str:
    """Returns why it is time to leave. execd ends by itself when told to, or without a master."""
    for _ in range(MAX_RESTARTS + 1):
        execd = daemon.spawn(cell, "execd")
        daemons.await_started([(cell, "execd", execd)])
        while (status := _reap_children(execd.pid)) is None:
            if select.select([alive], [], [], 0.5)[0]:
                # First, so that jobs which die next count as lost with the host, not as failed.
                os.kill(execd.pid, signal.SIGKILL)
                return "it has been told to end"
        if not status:
            with open(daemon.log_path(cell, "execd"), errors="replace") as log:
                said = [line.partition("] ")[2].strip() for line in log if "leaving, " in line]
            return said[-1].removeprefix("leaving, ") if said else "its execd was stopped"
    raise Refusal(f"execd has crashed {MAX_RESTARTS + 1} times")


def _reap_children(execd: int) -> int | None:
    """Orphans become our children. Returns execd's status, if it is among those that have ended."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == execd:
                return ended[1]
    return None


def _end_all_processes() -> None:
    deadline, warned = time.monotonic() + GRACE_SECONDS, set[psutil.Process]()
    while left := psutil.Process().children(recursive=True):
        is_late = time.monotonic() > deadline
        for process in left if is_late else set(left) - warned:
            with contextlib.suppress(psutil.Error):
                process.kill() if is_late else process.terminate()
        warned.update(left)
        time.sleep(0.05)
        _reap_children(0)
        if time.monotonic() > deadline + 60:  # one is stuck in the kernel
            return
