"""`gridlite init`, `join` and `token`: a cluster for many users."""

import os
import secrets
import sys
from argparse import Namespace
from collections.abc import Iterator

from gridlite.cell import (
    EXECD_PORT,
    MASTER_PORT,
    SHARED_ROOT,
    Cell,
    has_cell,
    port_from,
    private_root,
    this_host,
)
from gridlite.errors import Refusal
from gridlite.gdi.messages.admin import NEW_TOKEN, Enrol, Enrolled, NewToken
from gridlite.model.hostnames import check_host_name
from gridlite.system import daemon
from gridlite.system.own_user import own_name
from gridlite.text import counted, is_number
from gridlite_api.session import Session
from gridlite_cli.common.output import advise, out
from gridlite_cli.subcommands.admin import daemons, layout, networking, services
from gridlite_drmaa import build as drmaa

STATE_ROOT = "/var/spool/gridlite"


def init(options: Namespace) -> int:
    os.umask(0o022)
    root = _root()
    check_host_name(this_host())
    unfinished = has_cell(root) and os.path.exists(f"{Cell(root).master_dir}/new")
    if has_cell(root) and not unfinished:
        raise Refusal(
            f"there is a cluster in {root} already",
            "`gridlite up` starts it; for another, set SGE_ROOT or SGE_CELL",
        )
    usual = Cell(root).state_dir if unfinished else f"{STATE_ROOT}/{secrets.token_hex(4)}"
    state_dir = os.path.abspath(options.state_dir or usual)
    if os.path.exists(f"{state_dir}/{this_host().lower()}/master/spool.db") and not has_cell(root):
        raise Refusal(f"{state_dir} holds another cluster's spool", "choose another --state-dir")
    for directory in root, state_dir:
        _make_directory(directory)
    layout.check_can_hold_commands(root)
    layout.check_can_hold_state(state_dir, "give a directory on a local disk with --state-dir")
    layout.write_bootstrap(
        root,
        {
            "master_host": this_host(),
            "master_port": str(port_from("SGE_QMASTER_PORT", MASTER_PORT)),
            "execd_port": str(port_from("SGE_EXECD_PORT", EXECD_PORT)),
            "state_dir": state_dir,
        },
    )
    cell = Cell(root)
    daemons.mark_as_new(cell)
    _choose_systemd(cell, options)
    master = daemons.start(cell, "master")
    layout.write_common_files(cell)
    daemons.await_started(master)
    if options.run_jobs:
        daemons.enrol_locally(cell, cell, daemons.cores())
        daemons.await_started(daemons.start(cell, "execd"))
    made = Session(cell).call(NEW_TOKEN, NewToken(seconds=options.valid))
    head = cell.host if cell.master_port == MASTER_PORT else f"{cell.host}:{cell.master_port}"
    out(f"The master is running on {cell.host}. Users set up their shell with:\n")
    out(f"    . {cell.common}/settings.sh\n")
    out("On each other host, run as root (`gridlite token` makes a new token):\n")
    out(f"    gridlite join {head} {made}")
    return 0


def token(options: Namespace) -> int:
    hosts = tuple(name for word in options.hosts or () for name in word.replace(",", " ").split())
    if options.hosts and (options.host or not hosts):
        raise Refusal("give --hosts with some hosts, or --host, and not both", status=2)
    if options.rejoin and not hosts:
        raise Refusal("--rejoin goes with --hosts", status=2)
    if options.host.startswith("@") or "," in options.host:
        raise Refusal("--host takes one host", f"use --hosts {options.host}", status=2)
    request = NewToken(seconds=options.valid, host=options.host, hosts=hosts, rejoin=options.rejoin)
    if (cell := Cell.find()).is_loopback_only:
        with daemons.one_at_a_time(cell.root):
            cell = networking.open_to_network(cell)
    out(Session(cell).call(NEW_TOKEN, request))
    if cell.private:
        advise(
            f"on the other machine, as yourself: gridlite join {cell.host}:{cell.master_port} TOKEN"
        )
    return 0


def build_drmaa(_: Namespace) -> int:
    os.umask(0o022)
    drmaa.install(cell := Cell.find())
    out(drmaa.library_path(cell))
    return 0


def join(options: Namespace) -> int:
    from gridlite.system.certificates import new_key

    os.umask(0o022)
    # Without root, only a private cluster can be joined.
    is_own_root = bool(os.getuid()) and not os.environ.get("SGE_ROOT")
    root = private_root() if is_own_root else _root()
    if options.slots and options.submit_only:
        raise Refusal("give --slots or --submit-only, not both", status=2)
    given = sys.stdin.readline() if options.token == "-" else options.token
    pin, dot, secret = given.partition(".")
    if not dot:
        raise Refusal("that is not a token", "`gridlite token` on the head prints one")
    known = Cell(root) if has_cell(root) else None
    if known and known.private and not known.only_host:
        raise Refusal(
            f"{root} holds the head of a private cluster",
            "set SGE_ROOT to another directory, for this host alone",
        )
    address = _address(options.head, known.master_port if known else MASTER_PORT)
    _make_directory(known.state_dir if known else root)
    layout.check_can_hold_commands(root)
    key, public_key = new_key()
    slots = None if options.submit_only else options.slots or daemons.cores()
    request = Enrol(host=this_host(), public_key=public_key, slots=slots, secret=secret.strip())
    request.slots_are_default = not options.slots
    enrolment = networking.enrol(address, pin.strip(), request)
    if enrolment.owner and enrolment.owner != own_name():
        raise Refusal(f"that is the private cluster of {enrolment.owner}, so only they can join it")
    if not enrolment.owner and is_own_root:
        raise Refusal("that is a cluster for many users", "join it as root, with a new token")
    if enrolment.owner and not (
        known and known.settings["master_host"] != enrolment.bootstrap["master_host"]
    ):
        os.chmod(root, 0o700)
        if known:  # it joins again
            daemons.stop([known], "execd")
        layout.write_bootstrap(root, networking.settings_of_only_host(enrolment, root, this_host()))
        layout.write_common_files(Cell(root))
    elif known is None:  # $SGE_ROOT is not shared with the head
        layout.write_bootstrap(root, enrolment.bootstrap)
        layout.write_common_files(Cell(root))
    elif known.state_dir != enrolment.bootstrap["state_dir"]:
        raise Refusal(
            f"{root} belongs to another cluster", "set SGE_ROOT or SGE_CELL, and join again"
        )
    cell = Cell(root)
    if daemon.running_pid(cell, "execd"):
        daemons.stop([cell], "execd")
    layout.save_membership(cell, address[0], key, enrolment)
    if not (layout.is_head(cell) or cell.private):
        _choose_systemd(cell, options)
    daemons.await_started(daemons.start(cell, "execd"))
    queues = [f"{counted(n, 'slot')} in {name}" for name, n in sorted(enrolment.queues.items())]
    role = f"with {', '.join(queues)}" if queues else "as a submit host, with no queue"
    out(f"{cell.host} has joined {cell.master_host} {role}. Users set up their shell with:\n")
    out(f"    . {cell.common}/settings.sh")
    advise("\n".join(_what_was_kept(cell.host, options, enrolment)))
    return 0


def _what_was_kept(host: str, options: Namespace, enrolment: Enrolled) -> Iterator[str]:
    queues = enrolment.queues
    if enrolment.was_configured:
        yield f"{host} was configured already, so its queues and slots are unchanged"
    if enrolment.was_configured and enrolment.is_new_submit_host:
        yield f"users can now submit jobs from it: `qconf -ds {host}` on the head stops that"
    if options.submit_only and queues:
        yield f"warning: it runs jobs despite --submit-only: `gridlite drain {host}` stops that"
    elif not (options.submit_only or queues):
        yield "to run jobs on it, add it to a queue: `qconf -aattr queue hostlist HOST QUEUE`"
    elif options.slots and set(queues.values()) != {options.slots}:
        command = f"qconf -mattr queue slots {options.slots} QUEUE@{host}"
        yield f"warning: --slots had no effect: on the head, run `{command}`"


def _choose_systemd(cell: Cell, options: Namespace) -> None:
    if services.are_possible() and not options.no_systemd:
        services.adopt(cell)


def _root() -> str:
    return os.path.abspath(os.environ.get("SGE_ROOT") or SHARED_ROOT)


def _make_directory(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except PermissionError:
        hint = "run this as root; for a private cluster, which needs no root, use `gridlite up`"
        raise Refusal(f"cannot make {path}: Permission denied", hint) from None


def _address(head: str, default_port: int) -> tuple[str, int]:
    host, _, port = head.rpartition(":")
    if host and is_number(port) and (":" not in host or host.endswith("]")):
        return host.strip("[]"), min(int(port), 65535)
    return head.strip("[]"), port_from("SGE_QMASTER_PORT", default_port)
