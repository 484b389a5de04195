"""A real master and a real scaler, whose simulated hosts join by the protocol.

python -m benchmarks.pools [HOSTS]
"""

import asyncio
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import uvloop

from benchmarks.fleet import fleet_of
from benchmarks.scale import NULL_JOB, row, slowest_answer
from gridlite.errors import Refusal
from gridlite.gdi.messages.admin import Enrol
from gridlite.gdi.messages.pools import ADD_POOL, AddPool, PoolSettings
from gridlite.system.certificates import new_key
from gridlite.system.pool_files import ProviderSetup
from gridlite_api.session import Session
from gridlite_autoscale.main import Scaler
from gridlite_autoscale.policy import Sighting
from gridlite_autoscale.providers.base import Provider
from gridlite_cli.subcommands.admin import networking

SLOTS = 4
# Of the starts, so many fail, so many are slow, and so many hosts vanish soon after they join.
FAILING, SLOW, VANISHING = 0.02, 0.1, 0.02
SLOW_SECONDS = 10


class ModelCloud(Provider):
    def __init__(self, fleet, pool, setup):
        super().__init__(fleet.cell, pool, setup)
        self._fleet, self._loop = fleet, asyncio.get_running_loop()
        self._chance, self._joins = random.Random(1), ThreadPoolExecutor(8)
        self.machines, self.started, self.most = {}, 0, 0

    def start(self, ticket):
        if self._chance.random() < FAILING:
            raise Refusal("no capacity")
        self.machines[ticket.host] = asyncio.run_coroutine_threadsafe(
            self._live(ticket), self._loop
        )
        self.started, self.most = self.started + 1, max(self.most, len(self.machines))

    async def _live(self, ticket):
        await asyncio.sleep(SLOW_SECONDS * (self._chance.random() < SLOW))
        (key, public_key), (pin, _, secret) = new_key(), ticket.token.partition(".")
        request = Enrol(host=ticket.host, public_key=public_key, slots=SLOTS, secret=secret)
        enrolment = await self._loop.run_in_executor(
            self._joins, networking.enrol, ("127.0.0.1", ticket.port), pin, request
        )
        self._fleet.admit(ticket.host, enrolment, key)
        life = 2 if self._chance.random() < VANISHING else None
        await asyncio.wait_for(self._fleet.keep_connected(ticket.host), life)

    def stop(self, host):
        if machine := self.machines.pop(host, None):
            machine.cancel()

    def status(self):
        return {name: Sighting(each.done()) for name, each in dict(self.machines).items()}


def _scale(cloud, stop):
    session, scaler = Session(cloud.cell), Scaler(lambda *_: cloud)
    while not stop.is_set():
        stop.wait(scaler.survey(session))


def _with_probe(objects):
    """A member with no role is dropped when the configuration changes."""
    return objects | {"submithost": objects["submithost"] | {"probe": {}}}


async def measure(hosts):
    async with fleet_of(1, 0, _with_probe) as fleet:
        pool, setup = (
            PoolSettings("cloud", "command", SLOTS, hosts, idle=5),
            ProviderSetup({}, {}, []),
        )
        Session().call(ADD_POOL, AddPool(settings=pool))
        setup.write(fleet.cell, pool.name)
        cloud, stop = ModelCloud(fleet, pool, setup), threading.Event()
        scaling = asyncio.create_task(asyncio.to_thread(_scale, cloud, stop))
        try:
            await _grow_and_shrink(fleet, cloud, hosts)
        finally:
            stop.set()
            await scaling


async def _grow_and_shrink(fleet, cloud, hosts):
    fleet.ends_at_once = False
    async with slowest_answer(fleet) as growing:
        began = time.monotonic()
        spec = NULL_JOB | {"array": (1, hosts * SLOTS, 1), "rerun": True}
        await fleet.ask("submit", {"spec": spec})
        await fleet.until(lambda: len(fleet.links) > 0.95 * hosts)
        most = time.monotonic() - began
        await fleet.until(lambda: len(fleet.links) > hosts)
        row(
            f"{hosts:,} hosts: 95%, and all, have joined (s)",
            f"{most:.0f}, {time.monotonic() - began:.0f}",
        )
    async with slowest_answer(fleet) as shrinking:
        began, fleet.ends_at_once = time.monotonic(), True
        while fleet.running:
            key, links = fleet.running.popitem(last=False)
            for link in links:
                if not link.transport.is_closing():
                    link.end(key)
            await asyncio.sleep(0.001)
        await fleet.until(lambda: not cloud.machines)
        row("The same: all have gone, with 5 s of idle time (s)", f"{time.monotonic() - began:.0f}")
    stalls = f"{growing.value * 1000:.0f}, {shrinking.value * 1000:.0f}"
    row("The same: longest stall while they come, and while they go (ms)", stalls)
    row("The same: hosts started, and the most at once", f"{cloud.started:,}, {cloud.most:,}")


if __name__ == "__main__":
    uvloop.run(measure(int(sys.argv[1]) if sys.argv[1:] else 1000))
