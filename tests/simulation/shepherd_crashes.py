"""The real shepherd takes one run through its steps, and is killed again and again on the way.

python -m simulation.shepherd_crashes FIRST_SEED COUNT
"""

import asyncio
import logging
import random
import signal
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from gridlite.gdi.server.limits import Limits
from gridlite.model.jobs import JobSpec
from gridlite.model.runs import (
    DesiredState,
    ExecSettings,
    Failure,
    Grant,
    PeSettings,
    RunKey,
    RunSpec,
)
from gridlite.system.run_dir import RunDirectory
from gridlite_shepherd.keeper import connect
from gridlite_shepherd.keeper.client import FIRST_FREE_ID, Keeper
from gridlite_shepherd.process import proc_tree
from gridlite_shepherd.process.users import UnixUser
from gridlite_shepherd.qrsh.server import QrshLimits
from gridlite_shepherd.run.lifecycle import PROCESS_IDS, Step
from gridlite_shepherd.run.run import Host, Run
from simulation.model_keeper import ModelKeeper, VirtualLoop

KEY = RunKey(1, 1, 1)
JOB, EPILOG = PROCESS_IDS[Step.JOB], PROCESS_IDS[Step.EPILOG]
NOTIFY_SECONDS = 7
# For events to arrive, and for the next look at the limits.
SLACK = 1


class Scenario:
    """One seed's job and what is asked of it, which do not depend on the faults."""

    def __init__(self, seed):
        rng = random.Random(seed)

        def maybe(value, chance=0.5):
            return value if rng.random() < chance else ""

        self.run_spec = RunSpec(
            key=KEY,
            owner="alice",
            spec=JobSpec(name="job", command="job", binary=True, notify=rng.random() < 0.5),
            host="n1",
            grants=(Grant("all.q", "n1", 1),),
            exec_settings=ExecSettings(
                tmpdir="/tmp",
                shell="/bin/sh",
                shell_start_mode="auto",
                notify=NOTIFY_SECONDS,
                prolog=maybe("prolog"),
                epilog=maybe("epilog"),
                terminate=maybe("terminate $job_pid", 0.3),
            ),
            pe=maybe(PeSettings(name="pe", start=maybe("start"), stop=maybe("stop"))) or None,
            limits={name: at for name, at in (("h_rt", 40), ("s_rt", 37)) if rng.random() < 0.3},
        )
        self.behaviours = {
            id: (rng.choice([0, 2, 5]), rng.choice([0] * 12 + [1, 99, 100]))
            for id in PROCESS_IDS.values()
        }
        self.behaviours[JOB] = rng.choice([0, 3, 20, 300]), rng.choice([0, 0, 23, 99, 100])
        # Each is a pause, and then the state that the master wants.
        self.wishes = []
        for _ in range(rng.choice([0, 0, 1, 2])):
            self.wishes += (rng.uniform(0, 9), {"suspend": True}), (rng.uniform(0, 20), {})
        if rng.random() < 0.3:
            self.wishes.append((rng.uniform(0, 15), {"stop": True}))


class Simulation:
    def __init__(self, seed, has_faults=True):
        self.scenario = Scenario(seed)
        self._seed = seed
        self.keeper = None
        self.reports = []
        self.crashes = 0
        self.keeper_was_killed = False
        self._rng = random.Random(f"faults {seed}")
        self._crash_chance = has_faults * self._rng.choice([0.03, 0.1, 0.3])
        self._kills_keeper = has_faults and self._rng.random() < 0.15
        self._is_disk_full = has_faults and self._rng.random() < 0.15
        self._shepherd = self._run = self._desired = None
        self._up_since = self._stop_at = 0
        self._downtimes = []

    def run(self):
        with (
            tempfile.TemporaryDirectory() as self._scratch,
            asyncio.Runner(loop_factory=VirtualLoop) as runner,
            mock.patch.multiple(connect, attach=self._attach, from_journal=self._from_journal),
            mock.patch.object(proc_tree, "sample", lambda *_: proc_tree.Sample()),
            mock.patch.object(proc_tree, "kill_strays", lambda *_: False),
        ):
            errors = []
            runner.get_loop().set_exception_handler(lambda _, context: errors.append(context))
            try:
                runner.run(self._play())
            finally:
                assert not errors, errors
        return self

    @property
    def steps(self):
        return [id for id in self.keeper.processes if id < FIRST_FREE_ID]

    @property
    def outcome(self):
        result = self.reports[0].result
        return self.steps, result.exit_status, result.failed, result.disposition, result.has_begun

    async def _play(self):
        self._loop = asyncio.get_running_loop()
        master = asyncio.create_task(self._be_the_master())
        if self._kills_keeper:
            self._loop.call_later(self._rng.expovariate(0.1), self._kill_keeper)
        async with asyncio.timeout(20_000):
            while not self.reports:
                self._up_since = self._loop.time()
                shepherd = self._shepherd = asyncio.create_task(self._be_a_shepherd())
                if self._crash_chance:
                    self._loop.call_later(self._rng.expovariate(0.05), self._crash, shepherd)
                await asyncio.wait([shepherd])
                if not shepherd.cancelled():
                    shepherd.result()
                self._downtimes.append((self._loop.time(), self._rng.choice([0.1, 0.1, 3, 60])))
                await asyncio.sleep(self._downtimes[-1][1])
        if master.done():
            master.result()

    async def _be_a_shepherd(self):
        async def find(_):
            # Once a step has begun, a directory server that is away must do no harm.
            is_away = self.keeper and self.steps
            return {} if is_away else {"alice": UnixUser("alice", 9, 9, [9], "/", "/bin/sh")}

        def write(_, report):
            if self._at_each_exchange(asyncio.current_task()):
                raise asyncio.CancelledError
            self.reports.append(report)

        cell = SimpleNamespace(
            **dict.fromkeys(("root", "name", "binaries", "sockets_dir"), self._scratch),
            host="n1",
            private=False,
            settings={},
            variables=dict,
        )
        directory = RunDirectory(self._scratch, KEY)
        directory.make()
        directory.write = write
        Path(directory.journal).touch()
        keepers, users = SimpleNamespace(start=self._start), SimpleNamespace(find=find)
        host = Host(cell, keepers, users, QrshLimits(Limits()), lambda *_: None)
        self._run = Run(host, directory)
        if self._desired:
            self._run.on_desired_state(self._desired)
        run, has_keeper = self._run, self.keeper is not None
        if await run.see_through(self.scenario.run_spec, has_keeper):
            write(None, run.take_last_report())
        else:
            await run.write_last_report()

    async def _be_the_master(self):
        for seconds, wish in self.scenario.wishes:
            await asyncio.sleep(seconds)
            self._check_suspension(seconds)
            self._desired = DesiredState(key=KEY, **wish)
            self._stop_at = self._desired.stop and self._loop.time()
            if self._shepherd:
                self._run.on_desired_state(self._desired)
                if self._rng.random() < 2 * self._crash_chance:
                    self._loop.call_later(0.01, self._crash, self._shepherd)

    def _check_suspension(self, wished_for):
        settled_for = min(wished_for, self._loop.time() - self._up_since) - SLACK
        job = self.keeper and JOB in self.keeper.running and self.keeper.processes[JOB]
        if self._shepherd and job and settled_for > NOTIFY_SECONDS:
            assert (job.timer is None) == bool(self._desired and self._desired.suspend)

    def _start(self, directory):
        keeper = ModelKeeper(self._rng, self._behaviour, self._at_each_exchange)
        if directory:
            assert not self.keeper, "a second keeper"
            self.keeper, keeper.is_disk_full = keeper, self._is_disk_full
        return keeper.connect()

    def _behaviour(self, id):
        return self.scenario.behaviours.get(id, (1, 0))

    async def _attach(self, _):
        client = self.keeper.is_alive and self.keeper.connect()
        return client if client and await client.greeted() else None

    def _from_journal(self, _):
        client, journal = Keeper(), self.keeper.journal
        if self.keeper_was_killed and self._rng.random() < 0.3:
            journal = journal[: self._rng.randint(0, len(journal))]
        client.data_received(journal)
        client.connection_lost()
        return client

    def _kill_keeper(self):
        if self.keeper and self.keeper.is_alive:
            self.keeper_was_killed = True
            self.keeper.die()

    def _at_each_exchange(self, shepherd):
        if self._rng.random() < self._crash_chance and self.crashes < 30:
            self._crash(shepherd)
        return shepherd is not self._shepherd

    def _crash(self, shepherd):
        def cancel():
            if shepherd.cancel():  # its `finally` blocks wait for answers that never come
                self._loop.call_soon(cancel)

        if shepherd is self._shepherd and not self.reports:
            self._shepherd = None
            self.crashes += 1
            self._loop.call_soon(cancel)

    def check(self):
        scenario, keeper, (report,) = self.scenario, self.keeper, self.reports
        run_spec, result, job = scenario.run_spec, report.result, keeper.processes.get(JOB)
        steps = [keeper.processes[id] for id in self.steps]
        assert self.steps == sorted(self.steps) and not keeper.running
        assert all(a.ended_at <= b.started_at for a, b in pairwise(steps))
        assert result.has_begun or not steps, "it would be run again, though it has begun"
        if result.failed == Failure.LOST or (self.keeper_was_killed and not steps):
            assert self.keeper_was_killed, result.reason
            return
        assert self.keeper_was_killed or not keeper.directory
        assert self.keeper_was_killed or keeper.was_released
        if job:
            assert result.exit_status == (137 if job.status == signal.SIGKILL else job.status >> 8)
            assert EPILOG in self.steps or not run_spec.exec_settings.epilog
            self._check_times(job, result)
        if not (scenario.wishes or "s_rt" in run_spec.limits):
            assert self.outcome == Simulation(self._seed, has_faults=False).run().outcome

    def _check_times(self, job, result):
        run_spec = self.scenario.run_spec
        notice = NOTIFY_SECONDS * run_spec.spec.notify
        seconds, h_rt = job.ended_at - job.started_at, run_spec.limits.get("h_rt", 1e9)
        assert seconds <= h_rt + notice + 0.01, "h_rt did not hold"
        warnings = [at for at, number in job.signals if number == signal.SIGUSR2]
        assert len(warnings) <= run_spec.spec.notify
        suspensions = sum("suspend" in wish for _, wish in self.scenario.wishes)
        allowed = suspensions * run_spec.spec.notify + ("s_rt" in run_spec.limits)
        assert sum(number == signal.SIGUSR1 for _, number in job.signals) <= allowed
        if job.status == signal.SIGKILL and not self._stop_at:
            assert result.failed == Failure.LIMIT
            assert seconds >= min(h_rt, run_spec.limits.get("s_rt", 1e9) + NOTIFY_SECONDS) - 0.01
        if job.status == signal.SIGKILL and notice and seconds < h_rt:
            assert job.ended_at >= warnings[0] + notice - 0.01, "its notice was cut short"
        if self._stop_at:
            away = sum(long + SLACK for at, long in self._downtimes if at + long >= self._stop_at)
            assert job.ended_at <= self._stop_at + away + 2 * NOTIFY_SECONDS + SLACK


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    first, count = map(int, sys.argv[1:])
    crashes = 0
    for seed in range(first, first + count):
        try:
            (simulation := Simulation(seed)).run().check()
        except BaseException:
            print(f"seed {seed} failed")
            raise
        crashes += simulation.crashes
    print(f"{count} runs ended properly, through {crashes} deaths of their shepherds")
