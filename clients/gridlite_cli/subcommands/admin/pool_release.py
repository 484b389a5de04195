"""For `gridlite down`: gives back the hosts of pools, which would go on costing money."""

import contextlib
import time

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.actions import DELETE, Delete
from gridlite.gdi.messages.overview import LIST_JOBS_ON_HOST, OfExecHost
from gridlite.gdi.messages.pools import CHANGE_POOL, LIST_POOLS, ChangePool, PoolHostRow
from gridlite.system import daemon, pool_files
from gridlite.text import some_of
from gridlite_api.session import Session
from gridlite_cli.common.output import advise
from gridlite_cli.subcommands.admin import daemons

RELEASE_SECONDS = 60


def release_hosts(head: Cell, kills_jobs: bool) -> None:
    """Hosts with jobs stay, unless those are to be killed."""
    with contextlib.suppress(Refusal), Session(head, only_reads=True) as session:
        own = [each for each in session.call(LIST_POOLS, Nothing()) if each.scaler == head.host]
        for pool in own:
            session.call(CHANGE_POOL, ChangePool(name=pool.settings.name, verb="release"))
        if any(pool.hosts for pool in own) and daemon.running_pid(head, "scaler") is None:
            daemons.await_started(daemons.start(head, "scaler"))
        deadline = time.monotonic() + RELEASE_SECONDS
        while (hosts := _hosts(session)) and time.monotonic() < deadline:
            busy = [host.name for host in hosts if host.runs]
            if kills_jobs:
                _delete_jobs_on(session, busy)
            elif len(busy) == len(hosts):
                break
            time.sleep(0.2)
        if hosts:
            names = some_of([host.name for host in hosts])
            advise(f"these hosts stay until `gridlite up`, or until they give up waiting: {names}")


def has_pools(head: Cell) -> bool:
    return bool(pool_files.pools_set_up(head))


def _hosts(session: Session) -> list[PoolHostRow]:
    pools = session.call(LIST_POOLS, Nothing())
    return [host for pool in pools if pool.scaler == session.cell.host for host in pool.hosts]


def _delete_jobs_on(session: Session, hosts: list[str]) -> None:
    found = (session.call(LIST_JOBS_ON_HOST, OfExecHost(host=name)) for name in hosts)
    if ids := {each.job for jobs in found for each in jobs}:
        session.call(DELETE, Delete(jobs=tuple((str(id), None) for id in ids)))
