"""`gridlite status`."""

import contextlib
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from gridlite.cell import Cell, machine_of
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.admin import STATUS, ClusterStatus
from gridlite.system import daemon
from gridlite.text import counted, printable
from gridlite_api.session import Session
from gridlite_cli.common.output import out
from gridlite_cli.subcommands.admin import (
    conditions,
    layout,
    machine,
    pool_listing,
    pool_release,
    services,
)
from gridlite_drmaa import build as drmaa

# With more, they share one line.
HOSTS_LISTED = 16


def show(options: Namespace) -> int:
    """Exits with 0 if the master answers, and all daemons that belong on this machine run."""
    head = Cell.find()
    out(f"cluster  {head.root} ({'private' if head.private else 'shared'}, cell {head.name})")
    if head.private:
        machine.check(head.root)
        if name := machine_of(head.root):
            out(f"machine  {name}")
    expected = [(head, "master")] if layout.is_head(head) else []
    expected += [(cell, "execd") for cell in layout.local_hosts(head)]
    expected += [(head, "scaler")] if pool_release.has_pools(head) else []
    all_run = True
    for cell, name in expected:
        with contextlib.suppress(PermissionError):
            pid = daemon.running_pid(cell, name)
            all_run &= pid is not None
            state = "not running" if pid is None else f"pid {pid}"
            in_journal = services.are_used(cell) and f"`journalctl -u gridlite-{name}`"
            log = in_journal or daemon.log_path(cell, name)
            out(f"{name:<8} {state} on {cell.host}, log {log}")
    library = drmaa.library_path(head)
    out(f"drmaa    {library if os.path.exists(library) else 'missing: run `gridlite drmaa`'}")
    status = Session(head).call(STATUS, Nothing())
    out(f"leader   {status.master}, with the spool {status.spool}")
    if status.standbys:
        out(f"standby  {', '.join(status.standbys)}")
    out(f"jobs     {status.jobs} in the queue, {status.runs} jobs or tasks running")
    in_full = options.all or len(status.hosts) <= HOSTS_LISTED
    for line in _each_host(status) if in_full else [_all_hosts(status)]:
        out(printable(line))
    for queue in status.queues:
        hosts = f"open on {queue.open_hosts} of {counted(queue.hosts, 'host')}"
        out(f"queue    {queue.name}: {hosts}, {queue.used} of {queue.slots} slots in use")
    for pool in status.pools:
        for line in (
            pool_listing.describe(pool),
            *(f"{pool.settings.name}: {each}" for each in pool_listing.problems(pool)),
        ):
            out(printable(f"pool     {line}"))
    # The lines of the hosts and of the pools have these.
    shown = "starting", "stopping", *(("down", "not_joined", "unavailable") if in_full else ())
    describe = conditions.describe_each if options.all else conditions.describe
    for _, line in describe(each for each in status.conditions if each.state not in shown):
        out(printable(f"state    {line}"))
    if status.conditions_left_out:
        out(f"state    and {status.conditions_left_out} more, which `qstat -f` shows")
    if status.trouble:
        out(f"trouble  {status.trouble}")
    return int(not all_run or bool(status.trouble))


def _each_host(status: ClusterStatus) -> Iterator[str]:
    away = {each.host: each for each in status.conditions if each.state in ("down", "not_joined")}
    in_transit = {c.host: c for c in status.conditions if c.state in ("starting", "stopping")}
    for host in status.hosts:
        if passing := in_transit.get(host.name):
            yield f"host     {host.name}: {passing.state}" + f" ({passing.reason})" * bool(
                passing.reason
            )
            continue
        connected = status.connected.get(host.name)
        notes = f", limits by {_way_of_limits(status, host.name)}" * bool(host.is_up and host.slots)
        notes += f"; {connected.trouble}" if connected and connected.trouble else ""
        if host.name in away:
            notes += conditions.describe_absence(away[host.name])
        state = f"{'up' if host.is_up else 'DOWN'}, {host.used} of {host.slots} slots in use"
        yield f"host     {host.name}: {state}{notes}"


def _all_hosts(status: ClusterStatus) -> str:
    up = [host for host in status.hosts if host.is_up]
    used, slots = sum(host.used for host in up), sum(host.slots for host in up)
    ways = Counter(_way_of_limits(status, host.name) for host in up if host.slots)
    limits = "".join(f", limits by {way} on {count}" for way, count in ways.most_common())
    return f"hosts    {len(up)} of {len(status.hosts)} up, {used} of {slots} slots in use{limits}"


def _way_of_limits(status: ClusterStatus, host: str) -> str:
    connected = status.connected.get(host)
    return "cgroups" if connected and connected.uses_cgroups else "sampling (no cgroups)"
