"""`gridlite up` and `gridlite down`: start and stop a private cluster, or this host's daemons."""

import os
import shlex
import time
from argparse import Namespace

from gridlite.cell import (
    SHARED_ROOT,
    Cell,
    clusters_elsewhere,
    has_cell,
    port_from,
    private_root,
    this_host,
)
from gridlite.errors import Refusal
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.actions import DELETE, Delete
from gridlite.gdi.messages.admin import STATUS
from gridlite.gdi.messages.config import EDIT_CONFIG, Edit
from gridlite.system import daemon
from gridlite.system.disk import write_atomically
from gridlite.system.gpu_list import GpuShare
from gridlite.system.health import NOEXEC, is_noexec
from gridlite.text import counted
from gridlite_api.session import Session
from gridlite_cli.common.output import advise, out
from gridlite_cli.subcommands.admin import daemons, layout, machine, pool_release, ports

KILL_SECONDS = 30


def up(options: Namespace) -> int:
    os.umask(0o022)
    if options.hosts and options.slots == 0:
        raise Refusal("--slots 0 makes a head with no hosts, so it takes no --hosts", status=2)
    root = os.path.abspath(os.environ.get("SGE_ROOT") or private_root())
    manages_shared = not os.getuid() and has_cell(SHARED_ROOT) and not has_cell(root)
    if manages_shared and not os.environ.get("SGE_ROOT"):
        root = SHARED_ROOT
    if has_cell(root) and (not Cell(root).private or Cell(root).only_host):
        return _up_shared(Cell(root), options)
    os.makedirs(root, 0o700, exist_ok=True)
    layout.check_can_hold_commands(root)
    if is_new := not has_cell(root):
        layout.check_can_hold_state(root, "set SGE_ROOT to a directory on a local disk")
    with daemons.one_at_a_time(root):
        machine.claim(root, options.take_over)
        head = _prepare(root)
        master = daemons.start(head, "master")
        layout.write_common_files(head)
        before = [cell.host for cell in layout.local_hosts(head)]
        names = _hosts_wanted(head, before, options)
        if names != before:
            import gridlite.system.certificates  # noqa: F401  (loads while the master does)
        daemons.await_started(master)
        _remove_hosts(head, [name for name in before if name not in names])
        starting = []
        for number, name in enumerate(names):
            host = _prepare_host(head, name, options.slots)
            GpuShare(os.environ.get("CUDA_VISIBLE_DEVICES"), number, len(names)).write(host)
            starting += daemons.start(host, "execd")
        if pool_release.has_pools(head):
            starting += daemons.start(head, "scaler")
        daemons.await_started(starting)
    hosts = Session(head).call(STATUS, Nothing()).hosts
    slots = sum(host.slots for host in hosts if host.is_up)
    out(f"gridlite is up: {counted(len(names), 'host')}, {slots} slots, in {root}")
    if names or hosts or pool_release.has_pools(head):
        out("Try: qsub -cwd -sync y -b y hostname")
    else:
        out("It runs no jobs itself. `gridlite scale add` or `gridlite join` gives it hosts.")
    _print_settings_hint(head)
    if is_new and root == private_root():
        advise("\n".join(clusters_elsewhere()))
    return 0


def _hosts_wanted(head: Cell, before: list[str], options: Namespace) -> list[str]:
    """A head that was told to run nothing stays so, until it is given slots or hosts."""
    note = f"{head.master_dir}/runs-nothing"
    if options.slots == 0:
        write_atomically(note, b"", sync=True)
    elif (options.slots or options.hosts) and os.path.exists(note):
        os.unlink(note)
    if os.path.exists(note):
        return []
    return before if before and not options.hosts else _host_names(head, options.hosts or 1)


def _print_settings_hint(cell: Cell) -> None:
    if os.environ.get("SGE_ROOT") == cell.root and "SGE_ARCH" in os.environ:
        return
    is_csh = os.environ.get("SHELL", "").endswith("csh")
    verb, name = ("source", "settings.csh") if is_csh else (".", "settings.sh")
    out("To set $SGE_ROOT, which Canu and other tools look for, run:")
    out(f"    {verb} {shlex.quote(f'{cell.common}/{name}')}")


def down(options: Namespace) -> int:
    head = Cell.find()
    hosts = layout.local_hosts(head)
    with daemons.one_at_a_time(head.root if head.private else head.host_dir):
        if head.private:
            machine.check(head.root)
        if pool_release.has_pools(head):
            pool_release.release_hosts(head, options.kill)
        if os.path.isdir(head.scaler_dir):
            daemons.stop([head], "scaler")
        if options.kill:
            _delete_running(head, hosts)
        daemons.stop(hosts, "execd")
        daemons.stop(hosts, "shepherd")
        daemons.stop([head] if layout.is_head(head) else [], "master")
        jobs = _running_jobs(hosts)
        if head.private and not jobs:
            machine.release(head.root)
    out("gridlite is down")
    if jobs:
        advise(f"{len(jobs)} jobs go on running, and are accounted after the next `gridlite up`")
    return 0


def _up_shared(cell: Cell, options: Namespace) -> int:
    """Also for a host that has joined a private cluster."""
    has_sizes = options.hosts or options.slots is not None
    if has_sizes and cell.only_host:
        raise Refusal(
            f"this host has joined the cluster on {cell.master_host}, which sets its slots"
        )
    if has_sizes or not os.access(cell.host_dir, os.W_OK):
        raise Refusal(
            f"{cell.root} is a cluster for many users, which only its admin starts",
            "for a private cluster, unset SGE_ROOT; to add this host, use `gridlite join`",
        )
    if options.take_over:
        raise Refusal("--take-over is for a private cluster", "see `gridlite standby --help`")
    if is_noexec(cell.root):
        advise(f"warning: {cell.root} {NOEXEC}")
    with daemons.one_at_a_time(cell.host_dir):
        if os.access(cell.common, os.W_OK):
            layout.write_common_files(cell)
        if layout.is_head(cell):
            daemons.await_started(daemons.start(cell, "master"))
        if layout.has_joined(cell):
            daemons.await_started(daemons.start(cell, "execd"))
        if pool_release.has_pools(cell):
            daemons.await_started(daemons.start(cell, "scaler"))
    out(f"gridlite is up on {cell.host}")
    _print_settings_hint(cell)
    return 0


def _prepare(root: str) -> Cell:
    """Makes the cluster if there is none, and gives it a port if its own has been taken."""
    if is_new := not has_cell(root):
        port = str(port_from("SGE_QMASTER_PORT", ports.claim_any()))
        settings = {"private": "true", "master_host": this_host(), "state_dir": f"{root}/hosts"}
        layout.write_bootstrap(root, settings | {"master_port": port, "execd_port": port})
        daemons.mark_as_new(Cell(root, this_host()))
    head = Cell(root)
    head = Cell(root, head.master_host)
    if daemon.running_pid(head, "master") is None:
        is_kept = is_new or "SGE_QMASTER_PORT" in os.environ or ports.claim(head.master_port)
        port = str(head.master_port if is_kept else ports.claim_any())
        if port != head.settings["master_port"]:
            daemons.stop(layout.local_hosts(head), "execd")
            layout.write_bootstrap(root, head.settings | {"master_port": port})
    return Cell(root, head.master_host)


def _host_names(head: Cell, count: int) -> list[str]:
    return [head.master_host] if count == 1 else [f"local{n}" for n in range(1, count + 1)]


def _prepare_host(head: Cell, name: str, slots: int | None) -> Cell:
    """Joins the host if it is new. Its port stays the same, as running jobs' shepherds know it."""
    cell, session = Cell(head.root, name), Session(head)
    settings = {"slots": str(slots)} if slots else {}
    if not layout.has_joined(cell):
        daemons.enrol_locally(head, cell, slots or daemons.cores())
        if name != head.master_host:  # MPI libraries take a shared $TMPDIR for a shared host
            os.makedirs(f"{cell.host_dir}/tmp", exist_ok=True)
            settings["tmpdir"] = f"{cell.host_dir}/tmp"
    if settings:
        edit = Edit(verb="mattr", kind="queue", names=[f"all.q@{name}"], attributes=settings)
        session.call(EDIT_CONFIG, edit)
    port = layout.saved_port(cell)
    if daemon.running_pid(cell, "execd") is None and not (port and ports.claim(port)):
        port = ports.claim_any()
        write_atomically(f"{cell.execd_dir}/port", b"%d" % port, sync=True)
    cell.execd_port = port
    return cell


def _remove_hosts(head: Cell, names: list[str]) -> None:
    session = Session(head)
    for name in names:
        edits = [
            Edit(
                verb="dattr", kind="hostgroup", names=["@allhosts"], attributes={"hostlist": name}
            ),
            Edit(verb="purge", kind="queue", names=[f"all.q@{name}"], words=["*"]),
            Edit(verb="delete", kind="exechost", names=[name]),
            Edit(verb="delete", kind="submithost", names=[name]),
        ]
        for edit in edits[: -1 if name == head.master_host else None]:
            session.call(EDIT_CONFIG, edit)
        cell = Cell(head.root, name)
        daemons.stop([cell], "execd")
        daemons.stop([cell], "shepherd")
        os.unlink(f"{cell.execd_dir}/host.pem")


def _running_jobs(hosts: list[Cell]) -> set[str]:
    return {run.partition(".")[0] for cell in hosts for run in daemons.runs_on(cell)}


def _delete_running(head: Cell, hosts: list[Cell]) -> None:
    session = Session(head)
    deadline = time.monotonic() + KILL_SECONDS
    while (jobs := _running_jobs(hosts)) and time.monotonic() < deadline:
        session.call(DELETE, Delete(jobs=tuple((job, None) for job in jobs)))
        time.sleep(0.05)
