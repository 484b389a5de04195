"""Requests about the cluster itself: its configuration, its hosts and its daemons."""

import asyncio
import secrets
from collections.abc import Iterator, Mapping
from functools import partial

import gridlite
from gridlite.certificates import fingerprint
from gridlite.errors import Refusal
from gridlite.gdi import ping as pinging
from gridlite.gdi.host_messages import Shutdown
from gridlite.gdi.requests import DaemonControl, Enrol, NewToken, Nothing, Ping
from gridlite.model.config import edits, views
from gridlite_master.handlers.call import Call
from gridlite_master.server.master import Master
from gridlite_master.state.rights import is_manager
from gridlite_master.transitions import membership
from gridlite_master.transitions.configure import change_configuration
from gridlite_master.transitions.delete import force_out, stop_run
from gridlite_master.transitions.selection import Answer

# Long enough for the answer to reach the client that asked the master to stop.
_LAST_WORDS_SECONDS = 0.2


def status(call: Call, _: Nothing) -> object:
    cluster = call.cluster
    hosts = []
    for name in sorted(cluster.members.keys() | cluster.site.exec_hosts.keys()):
        slots = sum(each.settings.slots for each in cluster.layout.on_host.get(name, ()))
        used = int(cluster.used(("host", name, "slots")))
        hosts.append((name, name in call.master.links, used, slots))
    trouble = call.master.engine.trouble
    return {
        "version": gridlite.__version__,
        "hosts": hosts,
        "jobs": len(cluster.jobs),
        "runs": len(cluster.runs),
        "trouble": trouble.message if trouble else "",
    }


async def ping(call: Call, request: Ping) -> object:
    return await pinging.ping(request, call.master.client_tls, call.master.cell.private)


def show_config(call: Call, request: views.Show) -> object:
    def load(name: str) -> Mapping[str, str]:
        host = call.cluster.hosts.get(name)
        return host.report.values if host and host.report else {}

    return views.show(call.cluster.objects, request, load)


def edit_config(call: Call, request: edits.Edit) -> object:
    cluster, caller = call.cluster, call.caller
    if edits.required_role(request) == "manager" and not is_manager(cluster.site, caller):
        raise Refusal(f'denied: "{caller.user}" must be manager for this operation')
    edited = edits.apply(cluster.objects, request, str(caller))
    change_configuration(cluster, edited.objects)
    for name in call.master.links.keys() - cluster.members.keys():
        call.master.links[name].transport.abort()
    return edited.answers


async def daemon_control(call: Call, request: DaemonControl) -> list[Answer]:
    if request.verb == "stop_master":
        asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, call.master.stopping.set)
        return [Answer(f"{call.caller} kills qmaster")]
    if request.verb == "clean_queue":
        return await call.collect(_clean_queues(call, request.targets))
    return await call.collect(_stop_execds(call, request))


def _clean_queues(call: Call, patterns: tuple[str, ...]) -> Iterator[Answer]:
    for pattern in patterns:
        if not (instances := call.cluster.layout.select(pattern)):
            yield Answer(f'invalid queue "{pattern}"', 1)
        for instance in instances:
            for run in instance.runs():
                force_out(call.cluster, run, call.caller.user)
            yield Answer(f'{call.caller} purged queue "{instance.name}"')


def _stop_execds(call: Call, request: DaemonControl) -> Iterator[Answer]:
    cluster = call.cluster
    for target in list(cluster.site.exec_hosts) if "all" in request.targets else request.targets:
        host = cluster.hosts.get(cluster.site.host_index.resolve(target) or "")
        if host is None or not host.is_up:
            yield Answer(f'no execd known on host "{target}" - cannot send kill notification', 1)
            continue
        for run in host.runs.values() if request.verb == "stop_execd_and_jobs" else ():
            stop_run(cluster, run)
        cluster.tell(host, "shutdown", Shutdown())
        yield Answer(f"sent shutdown notification to  execd host {host.name}")


async def new_token(call: Call, request: NewToken) -> str:
    """It has no receipt, which would keep the secret on disk; a second token does no harm."""
    secret = secrets.token_hex(16)
    membership.add_token(call.master.engine.enter(), request, secret)
    await call.master.engine.durable()
    return f"{fingerprint(call.master.authority.certificate)}.{secret}"


async def enrol(call: Call, request: Enrol) -> object:
    return await enrol_host(call.master, request)


async def enrol_host(master: Master, request: Enrol) -> object:
    certify = partial(master.authority.certify, "host")
    certificate = membership.enrol(master.engine.enter(), request, certify)
    await master.engine.durable()
    return {
        "certificate": certificate,
        "authority": master.authority.certificate,
        "bootstrap": master.cell.settings,
    }
