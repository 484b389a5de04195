"""Starts and stops the master."""

import asyncio
import contextlib
import logging
import os
import sys
import time
from functools import lru_cache, partial

import uvloop

from gridlite import daemon
from gridlite.cell import Cell
from gridlite.certificates import Authority, new_key
from gridlite.disk import write_atomically
from gridlite.errors import ProtocolError, Refusal
from gridlite.gdi.front import FrontDoor, user_name
from gridlite.gdi.link import in_background
from gridlite.model.config.defaults import initial_objects
from gridlite.model.config.resolve import resolve
from gridlite_master.handlers.routes import handle
from gridlite_master.server.host_links import Port
from gridlite_master.server.master import Master
from gridlite_master.spool.records import restore
from gridlite_master.spool.sqlite import Spool
from gridlite_master.state.cluster import Cluster
from gridlite_master.transitions.configure import install, save_objects

log = logging.getLogger(__name__)

STOP_SECONDS = 10


def main() -> None:
    """With --create, makes the cluster's authority and spool first."""
    daemon.run("master", lambda cell: uvloop.run(_serve(cell, "--create" in sys.argv)))


async def _serve(cell: Cell, create: bool) -> None:
    daemon.use_all_descriptors()
    authority = _authority(f"{cell.master_dir}/authority.pem", create)
    spool = Spool(f"{cell.master_dir}/spool.db", create)
    cluster = _load(cell, spool, authority, create)
    # The master's own key never needs to outlive it, as it can always certify another.
    key, public_key = new_key()
    certificate, _ = authority.certify("master", cell.master_host, public_key)
    master = Master(cell, cluster, spool, authority, certificate + key)
    daemon.on_stop_signal(master.stopping.set)
    port = Port(master)
    await master.engine.durable()
    door = FrontDoor(
        cell.sockets_dir,
        cell.front_door("master"),
        cell.master_host,
        master.bounds,
        partial(handle, master),
    )
    in_background(master.engine.tick_forever())
    in_background(master.accounting.run_forever())
    log.info("started with %d jobs, on port %d", len(cluster.jobs), cell.master_port)
    daemon.announce_ready()

    await master.stopping.wait()
    door.close()
    port.close()
    with contextlib.suppress(OSError):
        async with asyncio.timeout(STOP_SECONDS):
            await master.engine.durable()
            await master.accounting.catch_up()
            await master.engine.read(Spool.close)
    log.info("stopped")
    # Not waiting for threads: a hung disk or mailer must not keep the master from stopping.
    os._exit(0)


def _authority(path: str, create: bool) -> Authority:
    if create and not os.path.exists(path):
        write_atomically(path, Authority.create(), sync=True)
    try:
        with open(path, "rb") as file:
            return Authority(file.read())
    except ValueError:
        raise Refusal(f"the certificate authority {path} is damaged", "put back a copy") from None


def _load(cell: Cell, spool: Spool, authority: Authority, create: bool) -> Cluster:
    cluster = Cluster(cell.master_host, lru_cache(256)(authority.run_credential))
    cluster.now, cluster.uptime = time.time(), time.monotonic()
    if create and next(spool.records(), None) is None:
        objects = initial_objects(cell.master_host, user_name(os.getuid()), not cell.private)
        install(cluster, objects, resolve(objects))
        save_objects(cluster, {}, objects)
    else:
        try:
            restore(cluster, spool.records())
        except (ProtocolError, KeyError, ValueError, TypeError) as error:
            raise spool.damaged(f"a record is damaged or missing ({error})") from None
    cluster.epoch += 1
    cluster.save("counters")
    return cluster
