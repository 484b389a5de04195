"""Requests by which hosts join the cluster, and become standby masters."""

import secrets

from gridlite.errors import Refusal
from gridlite.gdi.messages.admin import AddStandby, Enrol, Enrolled, NewToken
from gridlite.system.certificates import fingerprint
from gridlite.system.own_user import own_name
from gridlite.text import some_of
from gridlite_master.core.requests import membership
from gridlite_master.core.runs.start_message import address_of
from gridlite_master.core.state.effects import LogEntry
from gridlite_master.handlers import audit
from gridlite_master.handlers.call import Call
from gridlite_master.runtime import host_aliases
from gridlite_master.runtime.master import Master


async def new_token(call: Call, request: NewToken) -> str:
    """The reply is not cached, as that would put the secret on disk. A repeat does no harm."""
    secret = secrets.token_hex(16)
    # The host may join at once, under an alias that has only just been added.
    await host_aliases.refresh(call.master.cell, call.master.engine)
    with call.transaction() as cluster:
        heads = call.master.cell.master_host, call.master.cell.host, *cluster.standbys
        membership.add_token(cluster, request, secret, heads)
    hosts = some_of(request.hosts, audit.NAMES_SHOWN) or request.host or "any new host"
    audit.note(call, f"made a token for {hosts}, valid for {request.seconds:g} s")
    await call.master.engine.durable()
    return f"{fingerprint(call.master.authority.certificate)}.{secret}"


async def enrol(call: Call, request: Enrol) -> Enrolled:
    return await enrol_host(call.master, request)


async def enrol_host(master: Master, request: Enrol) -> Enrolled:
    id = secrets.token_hex(16)
    with master.engine.transaction() as cluster:
        name = membership.spelling(cluster, request.host)
        certificate = certify_host(master, name, id, request.public_key)
        if request.secret:  # again, as another host may have taken the name since
            membership.check_token(cluster, request)
        was_configured = membership.is_configured(cluster, request)
        could_submit = name in cluster.config.submit_hosts
        membership.enrol(cluster, request, id)
        instances = cluster.queue_index.on_host.get(name, ())
        queues = some_of([each.queue for each in instances]) or "no queue"
        cluster.effects.log.append(LogEntry("host", name, f"host {name} has joined, with {queues}"))
    await master.engine.durable()
    return Enrolled(
        certificate=certificate,
        authority=master.authority.certificate,
        bootstrap=master.cell.settings,
        queues={each.queue: each.settings.slots for each in instances},
        was_configured=was_configured,
        is_new_submit_host=not could_submit,
        owner=own_name() if master.cell.private else "",
    )


def certify_host(master: Master, name: str, id: str, public_key: bytes) -> bytes:
    seconds = master.cluster.config.settings.certificate_time
    return master.authority.certify(f"host:{name}:{id}", public_key, seconds)


async def add_standby(call: Call, request: AddStandby) -> str:
    """Makes the caller's host a standby. The reply is the spool's URL, so it is not cached."""
    master, host = call.master, call.caller.host
    if not (url := master.cell.master_setting("spool")) or master.cell.private:
        raise Refusal(
            "a standby needs a cluster for many users, with its spool in PostgreSQL",
            "move the spool there with `gridlite spool URL` on the head",
        )
    address = address_of(call.cluster, host)._replace(port=request.port)
    with call.transaction() as cluster:
        membership.add_standby(cluster, host, address)
    audit.note(call, f"made {host} a standby master")
    await master.engine.durable()
    return url
