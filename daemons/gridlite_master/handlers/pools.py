"""Requests about pools: an admin's, and a scaler's."""

import asyncio
import secrets
import time

from gridlite.errors import OutOfService
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.pools import (
    AddPool,
    ChangePool,
    HostToken,
    PoolRow,
    StartHosts,
    UpdateHosts,
)
from gridlite.system.certificates import fingerprint
from gridlite.text import some_of
from gridlite_master.core.requests import pool_hosts, pools
from gridlite_master.core.scheduler.host_demand import host_demand
from gridlite_master.core.state.effects import LogEntry
from gridlite_master.core.state.pools import HostDemand
from gridlite_master.handlers import audit
from gridlite_master.handlers.call import Call
from gridlite_master.views.pools import pool_row, pool_rows

SLICE_SECONDS = 0.003


def add_pool(call: Call, request: AddPool) -> PoolRow:
    settings = request.settings
    with call.transaction() as cluster:
        pools.add(cluster, settings, call.caller.host)
    audit.note(call, f"added the pool {settings.name}, of up to {settings.max_hosts} hosts")
    return pool_row(call.cluster, call.cluster.pools[settings.name])


def change_pool(call: Call, request: ChangePool) -> PoolRow:
    with call.transaction() as cluster:
        pool = pools.change(cluster, request, str(call.caller))
    audit.note(call, f"changed the pool {request.name}: {request.verb}")
    return pool_row(call.cluster, pool)


def list_pools(call: Call, _: Nothing) -> list[PoolRow]:
    return pool_rows(call.cluster)


async def survey_pools(call: Call, _: Nothing) -> list[PoolRow]:
    demand = await _demand(call)
    with call.transaction() as cluster:
        pool_hosts.note_demand(cluster, demand, call.caller.host)
    # A scaler may stop a host only once the master is sure never to count on it again.
    rows = [row for row in pool_rows(call.cluster) if row.scaler == call.caller.host]
    await call.master.engine.durable()
    return rows


async def _demand(call: Call) -> HostDemand:
    steps = host_demand(call.cluster)
    while True:
        slice_ends = time.monotonic() + SLICE_SECONDS
        try:
            with call.transaction():
                while time.monotonic() < slice_ends:
                    next(steps)
        except StopIteration as done:
            demand: HostDemand = done.value
            return demand
        await asyncio.sleep(0)


async def start_hosts(call: Call, request: StartHosts) -> list[HostToken]:
    """The reply is not cached, as that would put the secrets on disk."""
    if reason := call.master.engine.unavailable_reason:
        raise OutOfService(f"error: {reason}", "no host is started until that ends")
    made = [secrets.token_hex(16) for _ in range(request.count)]
    with call.transaction() as cluster:
        if names := pool_hosts.ask(cluster, request.pool, made):
            text = f"starting {some_of(names)} in the pool {request.pool}"
            cluster.effects.log.append(LogEntry("host", request.pool, text))
    await call.master.engine.durable()
    pin = fingerprint(call.master.authority.certificate)
    return [HostToken(name, f"{pin}.{secret}") for name, secret in zip(names, made, strict=False)]


def update_hosts(call: Call, request: UpdateHosts) -> list[str]:
    with call.transaction() as cluster:
        cluster.scaling.troubles |= {n: text for n, text in request.troubles if n in cluster.pools}
        return pool_hosts.update(cluster, request.updates)
