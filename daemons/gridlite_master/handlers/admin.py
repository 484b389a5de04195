"""Requests about the cluster itself: its configuration, its hosts and its daemons."""

import asyncio
import time
from collections.abc import Iterator, Mapping

import gridlite
from gridlite.errors import Denied
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.actions import ActionReport, ActionResult, DaemonControl
from gridlite.gdi.messages.admin import (
    ClusterStatus,
    ConnectedHost,
    DaemonReport,
    Examination,
    HostExamination,
    HostSlots,
    OfHost,
    Ping,
)
from gridlite.gdi.messages.config import Edit, EditNote, Show, Shown, ShownConfig
from gridlite.gdi.messages.execd import EXAMINE, Examine, Shutdown
from gridlite.gdi.server import ping as pinging
from gridlite.model.config.store import Objects
from gridlite_master.core.config import edits, views
from gridlite_master.core.events.preempt import on_execd_stopping
from gridlite_master.core.jobs.fair_share import clear_usage
from gridlite_master.core.requests.configure import change_configuration
from gridlite_master.core.requests.delete import force_out, stop_run
from gridlite_master.core.runs.start_message import address_of
from gridlite_master.core.state.acl import is_manager
from gridlite_master.handlers import audit, verification
from gridlite_master.handlers.call import Call
from gridlite_master.views.conditions import queue_totals, worst_conditions
from gridlite_master.views.pools import pool_rows

# Long enough for the answer to reach the client that asked the master to stop.
_STOP_DELAY_SECONDS = 0.2
MAX_USERS_EXAMINED = 1000


def status(call: Call, _: Nothing) -> ClusterStatus:
    cluster = call.cluster
    hosts = []
    for name in sorted(cluster.members.keys() | cluster.config.exec_hosts.keys()):
        slots = sum(each.settings.slots for each in cluster.queue_index.on_host.get(name, ()))
        used = int(cluster.used(("host", name, "slots")))
        hosts.append(
            HostSlots(name, name in call.master.links and name in cluster.members, used, slots)
        )
    connected = (cluster.hosts[name] for name in call.master.links if name in cluster.members)
    conditions, left_out = worst_conditions(cluster)
    return ClusterStatus(
        version=gridlite.__version__,
        hosts=hosts,
        jobs=len(cluster.jobs),
        runs=len(cluster.runs),
        trouble=call.master.engine.trouble,
        master=call.master.cell.host,
        spool=call.master.engine.spool.name,
        certificate_time=cluster.config.settings.certificate_time,
        standbys=list(cluster.standbys),
        queues=queue_totals(cluster),
        conditions=conditions,
        conditions_left_out=left_out,
        pools=pool_rows(cluster),
        connected={
            host.name: ConnectedHost(
                address=address_of(cluster, host.name),
                uses_cgroups=host.uses_cgroups,
                trouble=host.report.unavailable_reason if host.report else "",
            )
            for host in connected
        },
    )


async def ping(call: Call, request: Ping) -> DaemonReport:
    return await pinging.ping(request, call.master.client_tls, call.master.cell.is_loopback_only)


def show_config(call: Call, request: Show) -> Shown:
    def load(name: str) -> Mapping[str, str]:
        host = call.cluster.hosts.get(name)
        return host.report.values if host and host.report else {}

    return views.show(call.cluster.objects, request, load)


async def edit_config(call: Call, request: Edit) -> list[EditNote]:
    cluster, caller = call.cluster, call.caller
    if edits.required_role(request) == "manager" and not is_manager(cluster.config, caller):
        raise Denied(f'denied: "{caller.user}" must be manager for this operation')
    if request.kind == "conf":
        for attributes in request.objects or ():
            await verification.check_url(call, attributes.get("jsv_url", "none"))
    edited = edits.apply(cluster.objects, request, str(caller))
    put_into_effect(call, edited.objects)
    return edited.answers


def put_into_effect(call: Call, objects: Objects) -> None:
    before = call.cluster.objects
    with call.transaction() as cluster:
        change_configuration(cluster, objects)
    audit.note_configuration(call, before, objects)
    for name in call.master.links.keys() - call.cluster.members.keys():
        call.master.links[name].transport.abort()


def whole_config(call: Call, _: Nothing) -> ShownConfig:
    return views.everything(call.cluster.objects)


async def examine_host(call: Call, request: OfHost) -> Examination:
    """What the host's execd finds, for `gridlite doctor`, and how far its clock is from ours."""
    cluster, name, cell = call.cluster, request.host, call.master.cell
    if not name:  # the master itself
        from gridlite.system.health import check_daemon_host

        return await asyncio.to_thread(check_daemon_host, cell, cell.master_dir)
    queues = [instance.settings for instance in cluster.queue_index.on_host.get(name, ())]
    users = {*cluster.config.users, *(+cluster.jobs_per_user)} if queues else ()
    to_check = Examine(
        users=tuple(sorted(users)[:MAX_USERS_EXAMINED]),
        directories=tuple({queue.tmpdir for queue in queues}),
        programs=(*{q.shell for q in queues}, *cluster.config.settings_of(name).load_sensors),
    )
    asked_at = time.time()
    found = await call.master.ask_host(name, EXAMINE, to_check)
    return HostExamination(asked_at=asked_at, answered_at=time.time(), found=found)


@audit.logged
async def daemon_control(call: Call, request: DaemonControl) -> ActionReport:
    return await call.collect(_control_daemons(call, request))


def _control_daemons(call: Call, request: DaemonControl) -> Iterator[ActionResult]:
    if request.verb == "stop_master":
        asyncio.get_running_loop().call_later(_STOP_DELAY_SECONDS, call.master.stopping.set)
        yield ActionResult(outcome="master_stopping")
    elif request.verb == "clear_usage":
        clear_usage(call.cluster)
        yield ActionResult(outcome="usage_cleared")
    elif request.verb == "clean_queue":
        yield from _clean_queues(call, request.targets)
    else:
        yield from _stop_execds(call, request)


def _clean_queues(call: Call, patterns: tuple[str, ...]) -> Iterator[ActionResult]:
    for pattern in patterns:
        if not (instances := call.cluster.queue_index.select(pattern)):
            yield ActionResult(outcome="no_such_queue", name=pattern)
        for instance in instances:
            for run in instance.runs():
                force_out(call.cluster, run, call.caller.user)
            yield ActionResult(outcome="queue_purged", name=instance.name)


def _stop_execds(call: Call, request: DaemonControl) -> Iterator[ActionResult]:
    cluster = call.cluster
    for target in list(cluster.config.exec_hosts) if "all" in request.targets else request.targets:
        host = cluster.hosts.get(cluster.config.host_index.resolve(target) or "")
        if host is None or not host.is_up:
            yield ActionResult(outcome="no_such_execd", name=target)
            continue
        for run in host.runs.values() if request.verb == "stop_execd_and_jobs" else ():
            stop_run(cluster, run)
        on_execd_stopping(cluster, host)
        cluster.tell(host, "shutdown", Shutdown())
        yield ActionResult(outcome="execd_stopping", name=host.name)
