"""The real core and the real scaler, with a model cloud whose hosts fail, dawdle and vanish.

python -m simulation.scaling FIRST_SEED COUNT
"""

import random
import sys
from collections import Counter
from concurrent.futures import Future
from itertools import count
from types import SimpleNamespace

from gridlite.errors import Denied, Refusal
from gridlite.gdi.messages.admin import Enrol
from gridlite.gdi.messages.execd import Hello, Load
from gridlite.gdi.messages.pools import START_HOSTS, ChangePool, HostToken, PoolSettings
from gridlite.model.tasks import TaskRange
from gridlite_autoscale.policy import Sighting
from gridlite_autoscale.scaler import PoolScaler
from gridlite_master.core.events.host_events import on_hello, on_host_lost
from gridlite_master.core.requests import membership, pool_hosts, pools
from gridlite_master.core.scheduler.host_demand import host_demand
from gridlite_master.views.pools import pool_rows
from world import World


def survey(cluster):
    steps = host_demand(cluster)
    try:
        while True:
            next(steps)
    except StopIteration as done:
        pool_hosts.note_demand(cluster, done.value, "head")
    return pool_rows(cluster)


def connect(cluster, name, is_first, runs=(), memory="8G", gpus=()):
    load = Load(values={"arch": "lx-amd64", "num_proc": "4", "mem_total": memory}, sensed=True)
    hello = Hello(port=1, incarnation="1", runs=tuple(runs), load=load, is_upgraded=True, gpus=gpus)
    membership.adopt_gpus(cluster, name, gpus)
    if is_first:
        pool_hosts.on_first_hello(cluster, name, hello)
    on_hello(cluster, cluster.host(name), hello, name)


def join(cluster, name, secret, slots=None, seconds_left=0, **more):
    request = Enrol(
        host=name, public_key=b"", slots=slots, secret=secret, seconds_left=seconds_left
    )
    membership.check_token(cluster, request)
    membership.enrol(cluster, request, "id")
    connect(cluster, name, is_first=True, **more)


class Crash(Exception):
    """The scaler dies."""


class Site:
    """It is the scaler's master, its provider and its threads, all at once."""

    def __init__(self, seed, settings, faults=0.0, can_tell=True):
        self.chance, self.faults, self.can_tell = random.Random(seed), faults, can_tell
        self.world, self.settings = World(), settings
        self.world.cluster.now = self.world.cluster.uptime = 1000.0
        pools.add(self.world.cluster, settings, "head")
        self.setup, self.cell = SimpleNamespace(addresses=[]), SimpleNamespace(master_port=1)
        # The machines that cost money, by name.
        self.machines = {}
        self.tickets = Counter()
        self.ends = Counter()
        self.taken_away = set()
        self._work, self._secrets = [], count()
        self.scaler = self._new_scaler()

    @property
    def cluster(self):
        return self.world.cluster

    def _new_scaler(self):
        return PoolScaler(self, self, lambda: self.cluster.uptime)

    def _is_unlucky(self, weight=1.0):
        return self.chance.random() < weight * self.faults

    def call(self, method, request):
        if method is START_HOSTS:
            secrets = [str(next(self._secrets)) for _ in range(request.count)]
            names = pool_hosts.ask(self.cluster, request.pool, secrets)
            reply = [HostToken(*each) for each in zip(names, secrets, strict=False)]
        else:
            reply = pool_hosts.update(self.cluster, request.updates)
        if self._is_unlucky(0.5):
            raise Crash
        return reply

    def submit(self, function, *arguments):
        delay = self.chance.uniform(0, 40) if self._is_unlucky(3) else 0
        self._work.append((self.cluster.uptime + delay, future := Future(), function, arguments))
        return future

    def start(self, ticket):
        self.tickets[ticket.token] += 1
        assert self.tickets[ticket.token] == 1 and ticket.host not in self.machines, "started twice"
        if self._is_unlucky():
            raise Refusal("no capacity")
        boot = self.chance.choice([30, 200, 1e9]) if self._is_unlucky(2) else 1
        machine = SimpleNamespace(ticket=ticket, joins_at=self.cluster.uptime + boot, ends_at=1e18)
        self.machines[ticket.host] = machine
        assert len(self.machines) <= self.settings.max_hosts, "over the cap"
        if self._is_unlucky():
            raise Refusal("it timed out, but did make the machine")

    def stop(self, host):
        if self._is_unlucky():
            raise Refusal("try again")
        known = self.cluster.hosts.get(host)
        assert not (known and known.runs) or host in self.taken_away, "stopped under a job"
        self.machines.pop(host, None)

    def status(self):
        if self._is_unlucky():
            raise Refusal("no answer")
        return dict.fromkeys(self.machines, Sighting(False)) if self.can_tell else None

    def last_words(self, host):
        return ""

    def _do_work(self):
        """As the real providers' locks have it, a stop waits for earlier work on the same host."""
        locked, later = set(), []
        for item in self._work:
            due, future, function, arguments = item
            if due > self.cluster.uptime or (function == self.stop and arguments[0] in locked):
                locked |= {arguments[0].host} if function == self.start else set()
                locked |= {arguments[0]} if function == self.stop else set()
                later.append(item)
                continue
            try:
                future.set_result(function(*arguments))
            except Refusal as refusal:
                future.set_exception(refusal)
        self._work = later

    def _run_machines(self):
        cluster = self.cluster
        for name, machine in list(self.machines.items()):
            host = cluster.hosts.get(name)
            if cluster.uptime >= machine.ends_at or self._is_unlucky(0.03):
                is_in_time = not (host and host.runs) or cluster.uptime < machine.ends_at
                assert is_in_time or self.faults, "a job has outlasted its host"
                del self.machines[name]
                self.taken_away.add(name)
                if host and host.is_up:
                    on_host_lost(cluster, host)
            elif cluster.uptime >= machine.joins_at:
                machine.joins_at, life = 1e18, self.settings.lifetime
                try:
                    join(cluster, name, machine.ticket.token, self.settings.slots, life)
                    machine.ends_at = cluster.uptime + (life or 1e18)
                except Denied:
                    continue

    def _end_runs(self):
        cluster = self.cluster
        for run in list(cluster.runs.values()):
            is_due = cluster.now >= run.record.started_at + int(run.job.spec.arguments[0])
            up = [name for name in run.record.hosts if cluster.hosts[name].is_up]
            if is_due and len(up) == len(run.record.hosts) and not run.is_stopping:
                self.ends[run.key[:2]] += 1
                self.world.end(run)
            elif run.is_stopping:
                self.world.end(run, hosts=up, exit_status=137)

    def _restart_master(self):
        runs = {name: list(host.runs) for name, host in self.cluster.hosts.items() if host.is_up}
        self.world.restart()
        for name in runs:
            connect(self.cluster, name, is_first=False, runs=runs[name])

    def tick(self, seconds=2):
        self.world.advance(seconds)
        pool_hosts.retire_unwatched(self.cluster)
        self._do_work()
        self._run_machines()
        self._end_runs()
        self.world.settle()
        try:
            for pool in survey(self.cluster):
                self.scaler.step(self, pool)
        except Crash:
            self.scaler = self._new_scaler()
        self.world.settle()
        if self._is_unlucky(0.1):
            self._restart_master()
        assert self.machines.keys() <= self.cluster.pool_hosts.keys(), "a machine has leaked"

    def submit_job(self, seconds, **fields):
        limit = (("h_rt", str(seconds + 5)),)
        return self.world.submit(
            arguments=(str(seconds),), hard_resources=limit, rerun=True, **fields
        )

    def until(self, condition, ticks=6000):
        for _ in range(ticks):
            if condition():
                return
            self.tick()
        raise AssertionError(f"stuck: {survey(self.cluster)}")


def play(seed):
    chance = random.Random(seed)
    most = chance.randint(2, 8)
    settings = PoolSettings(
        "cloud",
        "model",
        slots=4,
        max_hosts=most,
        min_hosts=chance.choice([0, 0, 1]),
        idle=20,
        lifetime=chance.choice([0, 300]),
        start_timeout=100,
        names=tuple(f"own{number}" for number in range(most)) * (chance.random() < 0.3),
    )
    site, tasks = Site(seed, settings, chance.choice([0, 0.03, 0.1]), chance.random() < 0.6), set()
    for _ in range(12):
        size, seconds = chance.choice([1, 1, 25]), chance.choice([1, 10, 100])
        fields = {"array": TaskRange(1, size, 1)}
        if size == 1 and chance.random() < 0.4:
            fields |= {"pe": "mpi", "slot_ranges": ((slots := chance.randint(2, 8), slots),)}
        id = site.submit_job(seconds, **fields)
        tasks |= {(id, task) for task in range(1, size + 1)}
        for _ in range(chance.choice([0, 3, 40])):
            site.tick()
    site.until(lambda: not site.cluster.jobs)
    assert site.ends == dict.fromkeys(tasks, 1), "each task succeeds once"
    site.faults = site.faults and 1e-12
    site.until(lambda: len(site.machines) == len(site.cluster.pool_hosts) == settings.min_hosts)
    pools.change(site.cluster, ChangePool(name="cloud", verb="remove"), "root")
    site.until(lambda: not site.cluster.pools)
    assert not site.machines and site.cluster.objects | {"user": {}} == World().cluster.objects
    return site


if __name__ == "__main__":
    first, seeds = map(int, sys.argv[1:])
    started = 0
    for each in range(first, first + seeds):
        try:
            started += len(play(each).tickets)
        except Exception as error:
            raise SystemExit(f"seed {each}: {error!r}") from error
    print(f"{seeds} seeds, {started} hosts started, no fault")
