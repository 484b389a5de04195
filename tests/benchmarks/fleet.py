"""A real master, and any number of simulated execds that talk real GDI to it over TLS."""

import asyncio
import contextlib
import os
import resource
import tempfile
import time
from collections import OrderedDict
from itertools import count

import psutil

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi import preamble
from gridlite.gdi.client import jittered
from gridlite.gdi.server import tls
from gridlite.gdi.server.connection import Connection, in_background
from gridlite.model.runs import Address
from gridlite.system.certificates import new_key
from gridlite_cli.subcommands.admin import daemons, layout
from gridlite_master.core.config.resolve import resolve
from gridlite_master.core.requests.configure import install
from gridlite_master.spool import loading
from gridlite_master.spool.location import open_spool
from gridlite_master.spool.records import snapshot
from harness import free_port

HELLO = {"port": 1, "incarnation": "1", "runs": [], "load": {"values": {}}, "is_upgraded": True}


def with_hosts(objects, names, slots):
    """As if they had all joined, without a change of the configuration for each."""
    queue = objects["queue"]["all.q"] | {"slots": str(slots)}
    conf = objects["conf"]["global"] | {"max_aj_instances": "0", "max_aj_tasks": "0"}
    return objects | {
        "exechost": objects["exechost"] | {name: {} for name in names},
        "submithost": objects["submithost"] | {name: {} for name in names},
        "hostgroup": {"@allhosts": {"hostlist": " ".join(names)}},
        "queue": {"all.q": queue},
        "conf": {"global": conf},
    }


class SimulatedHost(Connection):
    def __init__(self, fleet, runs):
        super().__init__()
        self._fleet = fleet
        self._runs = runs

    def on_frame(self, frame):
        if frame.kind == "order":
            self._runs.add(key := tuple(frame.body["key"]))
            self._fleet.orders += 1
            if self._fleet.ends_at_once:
                self.end(key)
            else:
                self._fleet.running.setdefault(key, []).append(self)
        elif frame.kind == "read_output":
            self.send("ok", {"path": "log", "data": b"it failed\n", "next": 10}, frame.id)
        elif frame.kind == "acknowledge":
            self._runs.discard(tuple(frame.body["key"]))
            self._fleet.ends += 1

    def end(self, key):
        now = time.time()
        result = {"started_at": now, "ended_at": now, "usage": {"utime": 0.001, "maxrss": 900}}
        result["exit_status"] = self._fleet.exit_status_of(key[1])
        self.send("report", {"key": key, "number": 1, "ending": result})


class Fleet:
    def __init__(self, directory, hosts, slots, configure):
        self.orders = self.ends = 0
        self.ends_at_once = True
        self.exit_status_of = lambda task: 0
        self.links = {}
        # Unless they end at once: by run, oldest first, the links to its hosts.
        self.running = OrderedDict()
        self.runs = {f"n{number}": set() for number in range(hosts)}
        self._ids = count(1)
        port = str(free_port())
        settings = {"private": "true", "master_host": "head", "state_dir": f"{directory}/hosts"}
        layout.write_bootstrap(directory, settings | {"master_port": port, "execd_port": port})
        self.cell = Cell(directory, "head")
        layout.make_master_directories(self.cell)
        layout.write_common_files(self.cell)
        cluster = loading.new_cluster("head", "root", shared=False)
        objects = configure(with_hosts(cluster.objects, list(self.runs), slots))
        install(cluster, objects, resolve(objects))
        authority, self._keys = loading.authority_of(cluster), {}
        for name in *self.runs, "probe":
            key, public_key = new_key()
            own = authority.certify(f"host:{name}:1", public_key) + key
            self._keys[name] = tls.context(False, authority.certificate, own)
            cluster.members[name] = "1"
        # What a process needs to speak as the last of them.
        self.probe = self.cell.master_port, authority.certificate, own
        with contextlib.closing(open_spool(self.cell, "", create=True)) as spool:
            spool.commit(list(snapshot(cluster, cluster.effects.changed)), [])

    async def start_master(self):
        ((_, _, process),) = starting = daemons.start(self.cell, "master")
        await asyncio.to_thread(daemons.await_started, starting)
        self._process, self.master = process, psutil.Process(process.pid)

    def kill_master(self):
        self._process.kill()
        self._process.wait()

    async def all_connected(self):
        await self.until(lambda: len(self.links) == len(self.runs))

    async def until(self, condition, seconds=600):
        async with asyncio.timeout(seconds):
            while not condition():
                await asyncio.sleep(0.005)

    async def turn_over(self, dispatches):
        """Ends the oldest runs as fast as the master answers, until so many others have started."""
        sent, last = self.ends, len(self.running) + dispatches
        # The cluster stays nearly full, which is when the scheduler has least choice.
        fewest = 0.8 * len(self.running)
        while len(self.running) < last:
            # Wide jobs may leave room for fewer runs, so one end is always on its way.
            while self.running and sent - self.ends < (256 if len(self.running) > fewest else 1):
                key, links = self.running.popitem(last=False)
                sent, last = sent + len(links), last - 1
                for link in links:
                    link.end(key)
            await asyncio.sleep(0.002)

    async def ask(self, kind, body, user="root"):
        caller = {"user": user, "uid": 1000, "group": "lab", "gid": 1000}
        request = {"caller": caller, "id": next(self._ids), "kind": kind, "body": body}
        return await self.links["n0"].request("relay", request)

    def admit(self, name, enrolment, key):
        """Adds a host that has joined by the protocol."""
        self.runs[name] = set()
        self._keys[name] = tls.context(False, enrolment.authority, enrolment.certificate + key)

    async def keep_connected(self, name):
        """With execd's own pauses."""
        delay = 0.05
        while True:
            try:
                await self._converse(name)
                delay = 0.05
            except Refusal:
                delay = min(delay * 2, 2)
            await asyncio.sleep(0.05 + jittered(delay))

    async def _converse(self, name):
        address, greeting = (
            Address("127.0.0.1", self.cell.master_port),
            preamble.make(preamble.HOST),
        )
        link = await tls.dial(
            address, greeting, self._keys[name], SimulatedHost(self, self.runs[name])
        )
        try:
            load = {"values": {"num_proc": "64", "mem_total": "512G", "arch": "lx-amd64"}}
            link.send("hello", HELLO | {"runs": [*self.runs[name]], "load": load})
            await link.request("welcome")
            self.links[name] = link
            await link.keep_alive()
        finally:
            self.links.pop(name, None)
            link.transport.abort()


@contextlib.asynccontextmanager
async def fleet_of(hosts, slots, configure=lambda objects: objects):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with tempfile.TemporaryDirectory(prefix="gridlite-bench-", dir="/var/tmp") as directory:
        os.environ["SGE_ROOT"] = directory
        fleet = Fleet(directory, hosts, slots, configure)
        await fleet.start_master()
        tasks = [in_background(fleet.keep_connected(name)) for name in fleet.runs]
        try:
            await fleet.all_connected()
            yield fleet
        finally:
            for task in tasks:
                task.cancel()
            fleet.kill_master()
