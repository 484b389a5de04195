"""Real daemons run many jobs while being killed, cut off and starved of disk. Needs root.

    chaos.py [JOBS [KILLS [SEED]]]

Each job writes marks of its own, which are then checked against qacct.
"""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter, defaultdict

import psutil

import gridlite_api as grid
from harness import GRIDLITE, Cluster, until

DISK = "96m"
QUEUED_AT_MOST = 300
JOB = """#!/bin/sh
echo "start $JOB_ID $JOB_NAME" >> marks
if [ "$PE" ]; then
    for host in $(cut -d ' ' -f 1 "$PE_HOSTFILE"); do
        qrsh -inherit -nostdin -noshell "$host" sleep "$1" &
    done
    wait
else
    sleep "$1"
fi
echo "end $JOB_ID $2" >> marks
exit "$2"
"""


class Wire:
    """Stands between one host and the master, and can be cut."""

    def __init__(self, address, port):
        self._listening = socket.create_server((address, port))
        self._port = port
        self._open = set()
        self._cut_until = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, seconds):
        self._cut_until = time.monotonic() + seconds
        for each in list(self._open):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            near, _ = self._listening.accept()
            try:
                if time.monotonic() < self._cut_until:
                    raise ConnectionRefusedError
                far = socket.create_connection(("127.0.0.1", self._port))
            except OSError:
                near.close()
                continue
            for pair in (near, far), (far, near):
                pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, target):
        self._open.add(source)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        self._open.discard(source)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


class Chaos:
    def __init__(self, cluster, jobs, kills, seed):
        self.cluster, self.jobs, self.kills = cluster, jobs, kills
        self.rng = random.Random(seed)
        self.faults = Counter()
        # By id: its name, whether it may be run again, and the status that it exits with.
        self.submitted = {}
        self.wires = []

    def run(self):
        cluster = self.cluster
        port = cluster.bounds()["port"]
        for number, host in enumerate(cluster.hosts, 2):
            self.wires.append(Wire(f"127.0.0.{number}", port))
            (cluster.host_dir(host) / "execd/head").write_text(f"127.0.0.{number}")
            cluster.kill("execd", host)
        cluster.up()
        submitter = threading.Thread(
            target=self._submit_all, args=[random.Random(self.rng.random())]
        )
        submitter.start()
        for number in range(self.kills):
            due = self.jobs * number / self.kills
            until(lambda: len(self.submitted) >= due, "submissions to go on", 300)  # noqa: B023
            self._break_something(number)
        submitter.join()
        cluster.up()
        until(lambda: not cluster.ok("qstat", "-u", "*"), "the last jobs: one hangs", 300)

    def _submit_all(self, rng):
        script = self.cluster.script("job.sh", JOB)
        for number in range(self.jobs):
            rerun, status = rng.random() < 0.5, rng.choice([0, 0, 0, 3])
            options = f"-N j{number} -cwd -o /dev/null -j y -r {'y' if rerun else 'n'}"
            options += f" -pe mpi {rng.randint(2, 4)}" * (rng.random() < 0.05)
            arguments = [str(rng.choice([0, 0, 0.05, 0.3])), str(status)]
            while True:
                try:
                    if number % 50 or self.cluster.ask("status")["jobs"] < QUEUED_AT_MOST:
                        id = grid.submit_script(script, arguments, options)
                        break
                except grid.Refusal as refusal:
                    self.faults["refusals for a full disk"] += "full" in refusal.message
                time.sleep(0.05)
            assert id not in self.submitted, f"the id {id} was given twice"
            self.submitted[id] = f"j{number}", rerun, status

    def _break_something(self, number):
        rng, cluster = self.rng, self.cluster
        if rng.random() < 0.25:
            rng.choice(self.wires).cut(rng.uniform(0, 2))
            self.faults["cut links"] += 1
        if number % 40 == 10:
            self._fill_the_disk()
        victim = rng.choice(
            ["master", "execd", "execd", "shepherd", "shepherd", "shepherds' parent"]
        )
        host = rng.choice(cluster.hosts)
        pid = until(lambda: self._find(victim, host), f"a {victim} to kill")
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        self.faults[f"kill -9 of {victim}"] += 1
        if victim in ("master", "execd"):
            time.sleep(rng.uniform(0.02, 0.3))
            cluster.ok(GRIDLITE, "up")

    def _find(self, victim, host):
        daemon = "shepherd" if victim.startswith("shepherd") else victim
        with contextlib.suppress(psutil.Error, OSError, ValueError, IndexError):
            process = psutil.Process(self.cluster.pid(daemon, host))
            if str(self.cluster.root) not in " ".join(process.cmdline()):
                return None
            if victim != "shepherd":
                return process.pid
            shepherds = [
                each
                for each in self.cluster.processes()
                if each.cmdline() == process.cmdline() and each != process
            ]
            return self.rng.choice([each for each in shepherds if each.children()] or shepherds).pid
        return None

    def _fill_the_disk(self):
        """And keeps it full, taking whatever the daemons give up."""
        path = self.cluster.root / "hosts/filler"
        with open(path, "wb", buffering=0) as file:
            deadline = time.monotonic() + self.rng.uniform(2, 5)
            while time.monotonic() < deadline:
                try:
                    file.write(bytes(1 << 16))
                except OSError:
                    time.sleep(0.2)
        path.unlink()
        self.faults["full disks"] += 1

    def verdict(self):
        starts, ends = Counter(), defaultdict(list)
        found = Counter()
        for word, id, rest in map(
            str.split, (self.cluster.work / "marks").read_text().splitlines()
        ):
            if word == "end":
                ends[int(id)].append(int(rest))
            else:
                starts[int(id)] += 1
                found["WRONG: ran without having been acknowledged"] += (
                    self.submitted.get(int(id), [0])[0] != rest
                )
        records = defaultdict(list)
        for record in self.cluster.json("qacct", "-j")["records"]:
            if record["pe_taskid"] is None:
                records[record["jobnumber"]].append(record)
        for id, (_, rerun, status) in self.submitted.items():
            found[outcome := self._judge(records[id], starts[id], ends[id], rerun, status)] += 1
            if outcome.startswith("WRONG"):
                print(f"job {id}: {outcome}; {rerun=}, {starts[id]} starts, ends {ends[id]}")
                print(*records[id], sep="\n")
        return +found

    def _judge(self, records, starts, ends, rerun, status):
        if not records:
            return "WRONG: lost"
        # Code 1 is a run that its host could not take, and so never started.
        tries = [record for record in records if record["failed"] != 1]
        if (
            starts > len(tries)
            or (len(tries) > 1 and not rerun)
            or any(not r["failed"] for r in tries[:-1])
        ):
            return "WRONG: ran twice"
        if records[-1]["failed"]:
            is_fair = records[-1]["failed"] == 19 and not rerun
            return (
                "died with its shepherd, and reported as failed"
                if is_fair
                else "WRONG: failed for no fair reason"
            )
        if not ends or not ends[-1] == records[-1]["exit_status"] == status:
            return "WRONG: its record differs from its marks"
        return "ran once" if len(tries) == 1 else "died with its shepherd, and was run again"


def main(jobs=10_000, kills=200, seed=1):
    warnings.simplefilter("ignore")
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gridlite-chaos-") as folder:
        cluster = Cluster(folder, hosts=3, slots=8)
        (cluster.root / "hosts").mkdir(parents=True)
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={DISK}", "chaos", cluster.root / "hosts"],
            check=True,
        )
        os.environ["SGE_ROOT"] = str(cluster.root)
        os.chdir(cluster.work)
        chaos = Chaos(cluster, jobs, kills, seed)
        try:
            cluster.start()
            chaos.run()
            verdict = chaos.verdict()
            for left in cluster.tmp.glob("*/*"):
                verdict[f"WRONG: left behind: {left.relative_to(cluster.tmp)}"] += 1
            verdict["WRONG: tracebacks in the logs"] += cluster.logs().count("Traceback")
        finally:
            if "Traceback" in (logs := cluster.logs()):
                print(logs[logs.index("Traceback") :][:3000])
            print(cluster.run("qstat", "-u", "*").stdout[:2000], end="")
            cluster.shut_down()
            for process in cluster.processes():
                process.kill()
            subprocess.run(["umount", "--lazy", cluster.root / "hosts"], check=True)
    print(f"{len(chaos.submitted)} jobs, seed {seed}, in {time.monotonic() - started:.0f} s")
    for name, count in *sorted(chaos.faults.items()), *sorted((+verdict).items()):
        print(f"{count:7} {name}")
    is_wrong = len(chaos.submitted) != jobs or any(name.startswith("WRONG") for name in +verdict)
    print("FAILED" if is_wrong else "none lost, none twice")
    return is_wrong


if __name__ == "__main__":
    if os.getuid():
        sys.exit("this needs root, to mount a small disk")
    sys.exit(main(*map(int, sys.argv[1:])))
