"""`gridlite doctor`."""

import contextlib
import os
import socket
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gridlite
from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.admin import (
    EXAMINE_MASTER,
    EXAMINE_OTHER,
    PING,
    STATUS,
    ClusterStatus,
    Finding,
    OfHost,
    Ping,
)
from gridlite.system import daemon
from gridlite.text import printable, some_of
from gridlite_api.session import Session
from gridlite_cli.common.output import advise, out
from gridlite_cli.subcommands.admin import conditions, layout, machine, pool_listing
from gridlite_cli.subcommands.admin.trial_jobs import Trial, check_user, run_trial

TOPICS = (
    "daemons", "ports", "clocks", "certificates", "limits", "users", "folders", "queues", "jobs",
)  # fmt: skip
# By the state of a host or a queue that needs mending, its topic and its cure.
_CURES = {
    "down": ("daemons", "run `gridlite doctor` on each, as it is not connected to the master"),
    "not_joined": ("daemons", "run `gridlite join` on each, as it is not connected to the master"),
    "gpus_missing": ("queues", "see `nvidia-smi` there, or take them out with `qconf -me`"),
    "unavailable": ("folders", "the host carries on once that is mended"),
    "error": ("queues", "mend that, and run `qmod -cq QUEUE@HOST`"),
    "closed": ("queues", "mend the host, and run `qmod -cq '*@HOST'`"),
    "ambiguous": ("queues", "give the host an override of its own, with `qconf -mq QUEUE`"),
}
MAX_SKEW_SECONDS = 5
HOSTS_AT_ONCE = 16
CONNECT_SECONDS = 3


def examine(options: Namespace) -> int:
    """Exits with 1 if there is something to fix."""
    cell = Cell.find()
    if options.user:
        check_user(options.user)
    if cell.private:
        machine.check(cell.root)
    found, unchecked, trial = list(_on_this_machine(cell)), "", Trial()
    checked, notes = ["daemons"], []
    try:
        status = Session(cell).call(STATUS, Nothing())
        found += _of_the_cluster(status)
        checked.append("queues")
        meant = (each for each in status.conditions if each.state not in _CURES)
        notes = [line for _, line in conditions.describe(meant)]
        if not status.trouble:  # or the job would be refused, or would wait
            trial = run_trial(Session(cell), status, options.user, options.qsub, options.timeout)
        found += trial.findings
        own = Session(cell).call(EXAMINE_MASTER, OfHost(host=""))
        found += (_at(status.master, each) for each in own)
        with ThreadPoolExecutor(HOSTS_AT_ONCE) as pool:
            by_host = pool.map(partial(_of_a_host, cell, status), status.connected)
            found += _merged(dict(zip(status.connected, by_host, strict=True)))
    except Refusal as refusal:
        unchecked = refusal.message
        if not unchecked.startswith("denied"):
            found += _without_a_master(cell, refusal)
    for topic in TOPICS:
        findings = [each for each in dict.fromkeys(found) if each.topic == topic]
        if topic == "jobs" and trial.passed and not findings:
            out(printable(f"ok  jobs: ran on {', '.join(sorted(trial.passed))}"))
        elif topic == "jobs" and not findings:
            out("-   jobs")
        elif not findings:
            out(f"{'-' if unchecked and topic not in checked else 'ok':<4}{topic}")
        for each in findings:
            out(printable(f"FIX {topic}: {each.problem}") + "\n" + printable(f"    {each.cure}"))
        for note in notes if topic == "queues" else ():
            out(printable(f"    note: {note}"))
    advise("\n".join(trial.notes))
    if unchecked.startswith("denied"):
        advise("for the other checks, run this as a manager, on an admin host")
    return int(bool(found))


def _on_this_machine(head: Cell) -> Iterator[Finding]:
    expected = [(head, "master")] if layout.is_head(head) else []
    for cell, name in expected + [(cell, "execd") for cell in layout.local_hosts(head)]:
        with contextlib.suppress(PermissionError):
            if daemon.running_pid(cell, name) is None:
                problem = f"gridlite-{name} is not running on {cell.host}"
                yield Finding("daemons", problem, "start it with `gridlite up`")


def _without_a_master(cell: Cell, refusal: Refusal) -> Iterator[Finding]:
    cause, _, step = refusal.hint.partition("\n")
    yield Finding("daemons", f"the master does not answer: {cause or refusal.message}", step)
    host = "127.0.0.1" if cell.private else cell.master_host
    try:
        socket.create_connection((host, cell.master_port), CONNECT_SECONDS).close()
    except OSError as error:
        problem = f"cannot connect to {host}:{cell.master_port}: {error.strerror or error}"
        yield Finding("ports", problem, "start the master, and open that port in the firewall")
        return
    if layout.is_head(cell) and os.access(cell.master_dir, os.R_OK):
        if daemon.running_pid(cell, "master") is None:
            problem = f"another program listens on port {cell.master_port}"
            yield Finding("ports", problem, "stop it; `ss -ltnp` names it")
    elif layout.has_joined(cell):
        problem = f"the master's port is open, but {cell.host} is not let in"
        cure = f"`gridlite token --host {cell.host}`, then join again"
        yield Finding("certificates", problem, f"its certificate may have lapsed: {cure}")


def _of_the_cluster(status: ClusterStatus) -> Iterator[Finding]:
    if status.trouble:
        cure = "the master carries on once that is mended; for damage, run `gridlite recover`"
        yield Finding("folders", status.trouble, cure)
    faults = (each for each in status.conditions if each.state in _CURES)
    for first, line in conditions.describe(faults):
        topic, cure = _CURES[first.state]
        yield Finding(topic, line, cure)
    for pool in status.pools:
        for problem in pool_listing.problems(pool):
            cure = "mend that; `gridlite scale resume` then tries again at once"
            yield Finding("daemons", f"the pool {pool.settings.name}: {problem}", cure)


def _of_a_host(cell: Cell, status: ClusterStatus, name: str) -> list[Finding]:
    address, port = status.connected[name].address
    with Session(cell) as session:
        try:
            reply = session.call(EXAMINE_OTHER, OfHost(host=name))
        except Refusal as refusal:
            return [Finding("daemons", refusal.message, "see its execd's log")]
        there = reply.found
        found = there.findings
        try:
            session.call(PING, Ping(host=address, port=port))
        except Refusal as refusal:
            cause = refusal.hint.partition("\n")[0] or refusal.message
            found.append(Finding("ports", cause, f"open port {port}: qrsh and MPI jobs need it"))
    skew = max(there.time - reply.answered_at, reply.asked_at - there.time)
    if skew > MAX_SKEW_SECONDS:
        cure = "run NTP on every host, or the times in the accounting will be wrong"
        found.append(Finding("clocks", f"its clock is {skew:.0f} s from the master's", cure))
    if (left := there.valid_until - reply.answered_at) < status.certificate_time / 4:
        problem = f"its certificate has {left / 86400:.1f} days left, and has not been renewed"
        found.append(Finding("certificates", problem, "its execd's log says why"))
    if there.version != status.version or there.version != gridlite.__version__:
        problem = f"it runs gridlite {there.version}, and the master {status.version}"
        found.append(Finding("daemons", problem, "upgrade all hosts, and restart the daemons"))
    return found


def _merged(by_host: dict[str, list[Finding]]) -> list[Finding]:
    """Hosts that have the same fault share its lines."""
    hosts: dict[Finding, list[str]] = {}
    for name, findings in by_host.items():
        for finding in dict.fromkeys(findings):
            hosts.setdefault(finding, []).append(name)
    return [_at(some_of(names), finding) for finding, names in hosts.items()]


def _at(host: str, finding: Finding) -> Finding:
    return finding._replace(problem=f"{host}: {finding.problem}")
