"""The benchmarks of scale. docs/performance.md has the method.

python -m benchmarks.scale [NAME...]
"""

import asyncio
import contextlib
import gc
import itertools
import multiprocessing
import os
import random
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import psutil
import uvloop

import postgres
from benchmarks.fleet import HELLO, fleet_of, with_hosts
from benchmarks.workload import ENVIRONMENT, SLOTS, Workload
from gridlite.formats.accounting import Record, to_line
from gridlite.gdi import preamble
from gridlite.gdi.server import tls
from gridlite.gdi.server.connection import Connection
from gridlite.model.jobs import Caller
from gridlite.model.runs import Address
from gridlite_api.session import Session
from gridlite_master.core.config.resolve import resolve
from gridlite_master.core.events.schedule import schedule
from gridlite_master.core.requests.configure import install
from gridlite_master.core.state.effects import Effects, HistoryEntry
from gridlite_master.spool.location import open_spool
from harness import GRIDLITE, SharedCluster, free_port, until
from world import World

USERS, CLASSES = 100, 1000
NULL_JOB = {"name": "null", "command": "true", "binary": True}
LOAD_REPORT_SECONDS = 40
IDLE_SECONDS = 10
NEW_PROCESS = multiprocessing.get_context("spawn")


def row(measure, figure):
    print(f"| {measure} | {figure} |", flush=True)


def job_of_class(number):
    """Its owner and its request."""
    kind = number % CLASSES
    resources = ("h_rt", str(600 + kind)), ("m_mem_free", f"{1 + kind % 4}G")
    return f"user{kind % USERS}", {"hard_resources": resources, "environment": ENVIRONMENT}


async def rate_of(fleet, ends):
    """Of ends that the master has acknowledged, each of which had a dispatch."""
    first, started = fleet.ends, time.monotonic()
    await fleet.until(lambda: fleet.ends >= first + ends)
    return (fleet.ends - first) / (time.monotonic() - started)


async def many_hosts():
    async with fleet_of(1000, 64) as fleet:
        fleet.ends_at_once = False
        await fleet.ask("submit", {"spec": NULL_JOB | {"array": (1, 1_000_000, 1)}})
        await fleet.until(lambda: fleet.orders == 64_000)
        fleet.kill_master()
        await fleet.until(lambda: not fleet.links)
        started = time.monotonic()
        await fleet.start_master()
        await fleet.all_connected()
        row(
            "1,000 hosts, 64,000 running: all back after a restart (s)",
            f"{time.monotonic() - started:.1f}",
        )
        fleet.ends_at_once = True
        # One run in sixteen ends, and is followed by an endless row of null tasks.
        for name, link in fleet.links.items():
            for key in sorted(fleet.runs[name])[:4]:
                link.end(key)
        await rate_of(fleet, 10_000)
        row(
            "1,000 hosts of 64 slots: dispatches and ends (per s)",
            f"{await rate_of(fleet, 50_000):,.0f}",
        )


class _Deaf(Connection):
    def on_frame(self, frame):
        pass


async def _ask_on_and_on(port, authority, own, stop, worst):
    """A host's request is answered in the cycle that reads it, so its delay is the loop's stall."""
    keys, greeting = tls.context(False, authority, own), preamble.make(preamble.HOST)
    link = await tls.dial(Address("127.0.0.1", port), greeting, keys, _Deaf())
    link.send("hello", HELLO)
    while not stop.is_set():
        started = time.monotonic()
        await link.request("welcome")
        worst.value = max(worst.value, time.monotonic() - started)
        await asyncio.sleep(0.005)


def _probe(*arguments):
    uvloop.run(_ask_on_and_on(*arguments))


@contextlib.asynccontextmanager
async def slowest_answer(fleet):
    stop, worst = NEW_PROCESS.Event(), NEW_PROCESS.Value("d", 0)
    probe = NEW_PROCESS.Process(target=_probe, args=(*fleet.probe, stop, worst))
    probe.start()
    try:
        await fleet.until(lambda: worst.value)
        yield worst
    finally:
        stop.set()
        probe.join()


async def _long_queue(jobs):
    async with fleet_of(100, 8) as fleet:
        queues = {"targets": [("*", None)], "of_queues": True}
        Session().send("modify", queues | {"verb": "disable"})
        idle = fleet.master.memory_info().rss

        async def submit(numbers):
            for number in numbers:
                user, request = job_of_class(number)
                await fleet.ask(
                    "submit", {"spec": NULL_JOB | request | {"array": (1, 50, 1)}}, user
                )

        async with slowest_answer(fleet) as submitting:
            await asyncio.gather(*(submit(range(first, jobs, 32)) for first in range(32)))
        size = (fleet.master.memory_info().rss - idle) / jobs
        fleet.kill_master()
        await fleet.until(lambda: not fleet.links)
        started = time.monotonic()
        await fleet.start_master()
        restart = time.monotonic() - started
        await fleet.all_connected()
        async with slowest_answer(fleet) as dispatching:
            await asyncio.to_thread(Session().send, "modify", queues | {"verb": "enable"})
            await rate_of(fleet, 5000)
            rate = await rate_of(fleet, 30_000)
        return rate, max(submitting.value, dispatching.value), restart, size


async def long_queue():
    short_rate, *_ = await _long_queue(1000)
    rate, stall, restart, size = await _long_queue(100_000)
    row(
        "100,000 queued: dispatches (per s), and against 1,000 queued",
        f"{rate:,.0f}, {rate / short_rate:.0%}",
    )
    row("100,000 queued: longest stall of the loop (ms)", f"{stall * 1000:.0f}")
    row("100,000 queued: restart (s)", f"{restart:.1f}")
    row("100,000 queued: memory for each job (KiB)", f"{size / 1024:.2f}")


def _cpu_of(process):
    return sum(process.cpu_times()[:2])


async def _report_loads(fleet, workload):
    """Each host once in LOAD_REPORT_SECONDS, evenly spread."""
    chance = random.Random(1)
    for host in itertools.cycle(workload.hosts):
        fleet.links[host].send("load", {"values": workload.load_of(host, chance)})
        await asyncio.sleep(LOAD_REPORT_SECONDS / workload.size)


async def _realistic(size, has_reservations=False):
    workload = Workload(size)
    async with fleet_of(size, SLOTS, workload.configure) as fleet:
        fleet.ends_at_once, master, jobs = False, fleet.master, workload.jobs()
        for host, link in fleet.links.items():
            link.send("load", {"values": workload.load_of(host, random.Random(host))})
        if has_reservations:
            await asyncio.sleep(1)  # for the hosts' memory to be known
            for request in workload.reservations(time.time()):
                await asyncio.to_thread(Session().send, "reserve", request)
        reports = asyncio.create_task(_report_loads(fleet, workload))

        async def submit():
            for user, spec in jobs:
                await fleet.ask("submit", {"spec": spec}, user)

        async with slowest_answer(fleet) as submitting:
            memory, cpu = master.memory_info().rss, _cpu_of(master)
            await asyncio.gather(*(submit() for _ in range(32)))
            memory, work = master.memory_info().rss - memory, _cpu_of(master) - cpu
        await asyncio.sleep(3)
        cpu = _cpu_of(master)
        await asyncio.sleep(IDLE_SECONDS)
        idle = (_cpu_of(master) - cpu) / IDLE_SECONDS
        async with slowest_answer(fleet) as dispatching:
            dispatches, cpu, started = 30 * size, _cpu_of(master), time.monotonic()
            await asyncio.wait_for(fleet.turn_over(dispatches), 600)
            seconds, cpu = time.monotonic() - started, _cpu_of(master) - cpu
        reports.cancel()
        return SimpleNamespace(
            rate=dispatches / seconds,
            rate_by_cpu=dispatches / cpu,
            stall=max(submitting.value, dispatching.value),
            memory=memory,
            idle=idle,
            cpu=work + cpu,
        )


async def realistic():
    tenth, whole = await _realistic(100), await _realistic(1000)
    row(
        "Realistic: dispatches (per s), and per second of the master's CPU",
        f"{whole.rate:,.0f}, {whole.rate_by_cpu:,.0f}",
    )
    row("Realistic: longest stall of the loop (ms)", f"{whole.stall * 1000:.0f}")
    row("Realistic: memory for each job (KiB)", f"{whole.memory / 100_000 / 1024:.2f}")
    row("Realistic: CPU while only load reports come (% of a core)", f"{whole.idle * 100:.1f}")
    row(
        "Realistic: CPU and memory against a tenth of the size",
        f"{whole.cpu / tenth.cpu:.1f} and {whole.memory / tenth.memory:.1f} times",
    )


async def reserved():
    whole = await _realistic(1000, has_reservations=True)
    row(
        "Realistic, 100 advance reservations: dispatches (per s), and per second of CPU",
        f"{whole.rate:,.0f}, {whole.rate_by_cpu:,.0f}",
    )
    row("Realistic, 100 advance reservations: longest stall (ms)", f"{whole.stall * 1000:.0f}")
    row("Realistic, 100 advance reservations: idle CPU (% of a core)", f"{whole.idle * 100:.1f}")


def _core(hosts, jobs):
    before, started = psutil.Process().memory_info().rss, time.process_time()
    gc.disable()  # as the master keeps the collector off its jobs
    world, names = World(), [f"n{number}" for number in range(hosts)]
    cluster = world.cluster
    install(cluster, objects := with_hosts(cluster.objects, names, 8), resolve(objects))
    for name in names:
        world.hello(name, mem_total="512G")
    callers = {f"user{n}": Caller(f"user{n}", 1000, "lab", 1000, (), "head") for n in range(USERS)}
    for number in range(jobs):
        user, request = job_of_class(number)
        world.submit(callers[user], **request)
        cluster.effects = Effects()
    while cluster.jobs:
        while cluster.wants_scheduling:
            schedule(cluster)
            cluster.effects = Effects()
        world.advance(1)
        for run in list(cluster.runs.values()):
            world.end(run)
            cluster.effects = Effects()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return time.process_time() - started, peak - before


def _core_in_new_process(hosts, jobs):
    with ProcessPoolExecutor(1, NEW_PROCESS) as pool:
        return pool.submit(_core, hosts, jobs).result()


async def core():
    # One short run may fall wholly in a fast or a slow spell of the machine.
    small_time, small_memory = sorted(_core_in_new_process(1000, 100_000) for _ in range(3))[1]
    seconds, memory = _core_in_new_process(10_000, 1_000_000)
    row(
        "The core, 10,000 hosts and a million jobs: CPU (s), and against a tenth",
        f"{seconds:.0f}, {seconds / small_time:.1f} times",
    )
    row(
        "The same: memory (MiB), and against a tenth",
        f"{memory >> 20:,}, {memory / small_memory:.1f} times",
    )


async def history():
    async with fleet_of(1, 1) as fleet:
        fleet.kill_master()
        head, _, tail = to_line(
            Record("all.q", "n0", "lab", "ann", "job", 424242, "sge", 0, 1, 2, 3, 0, 0, 1)
        ).partition("424242")
        with contextlib.closing(open_spool(fleet.cell, "")) as spool:
            for first in range(1, 5_000_000, 100_000):
                ids = range(first, first + 100_000)
                spool.commit(
                    [], [HistoryEntry(id, "job", "ann", 0, f"{head}{id}{tail}") for id in ids]
                )
        with open(f"{fleet.cell.common}/accounting.bookmark", "w") as file:
            file.write("5000000")
        await fleet.start_master()
        times = []
        for id in range(1, 5_000_000, 200_000):
            started = time.monotonic()
            said = subprocess.check_output(
                [f"{fleet.cell.binaries}/qacct", "-j", str(id)], text=True
            )
            times.append(time.monotonic() - started)
            assert f"jobnumber    {id}" in said
        row(
            "`qacct -j` among 5 million records, median (ms)",
            f"{statistics.median(times) * 1000:.0f}",
        )


async def sweep():
    async with fleet_of(10, 64) as fleet:
        fleet.exit_status_of = lambda task: 0 if task % 100 else 1 + task // 100 % 4
        items = b"".join(b"/data/project/samples/sample%d.fastq.gz\n" % n for n in range(75_000))
        await fleet.ask("submit", {"spec": NULL_JOB | {"array": (1, 75_000, 1), "items": items}})
        await fleet.until(lambda: fleet.ends == 75_000)
        for command, expected in ("why", b"750 failed"), ("history", b"sample74999"):
            times, words = [], [f"{fleet.cell.binaries}/gridlite", command, "1"]
            for _ in range(5):
                started = time.monotonic()
                assert expected in await asyncio.to_thread(subprocess.check_output, words)
                times.append(time.monotonic() - started)
            row(
                f"`gridlite {command}` of 75,000 tasks, median (s)",
                f"{statistics.median(times):.2f}",
            )


def _time_a_takeover(server, fault):
    with tempfile.TemporaryDirectory() as directory:
        cluster = SharedCluster(directory)
        cluster.start()
        cluster.move_spool(server.new_database())
        cluster.allow_root_jobs()
        cluster.ok("qconf", "-ah", "node2")
        cluster.ok(GRIDLITE, "standby", "--port", free_port(), env=cluster.on("node2"))
        time.sleep(random.uniform(2, 3))
        started = time.monotonic()
        os.kill(cluster.pid("master"), fault)
        until(lambda: not cluster.run("qsub", "-sync", "y", "-cwd", "-b", "y", "true").returncode)
        seconds = time.monotonic() - started
        for process in cluster.processes():
            process.kill()
        return seconds


async def failover():
    with postgres.running() as server:
        for fault, word in (signal.SIGKILL, "is killed"), (signal.SIGSTOP, "freezes"):
            worst = max(_time_a_takeover(server, fault) for _ in range(3))
            row(f"The leader {word}: until a new job has run, worst of 3 (s)", f"{worst:.1f}")


BENCHMARKS = {
    each.__name__: each
    for each in (many_hosts, long_queue, realistic, reserved, core, history, sweep, failover)
}

if __name__ == "__main__":
    print("| Measure | gridlite |\n| --- | ---: |")
    for name in sys.argv[1:] or BENCHMARKS:
        uvloop.run(BENCHMARKS[name]())
